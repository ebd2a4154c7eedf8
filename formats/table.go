package formats

import (
	"path/filepath"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/fermion"
	"modelfs/formats/gguf"
	"modelfs/formats/internal/llamacpp"
	"modelfs/formats/internal/shards"
	"modelfs/formats/llmc"
	"modelfs/formats/meta"
	"modelfs/formats/nct"
	"modelfs/formats/numpy"
	"modelfs/formats/onnx"
	"modelfs/formats/pytorch"
	"modelfs/formats/safetensors"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/exported"
	"modelfs/formats/transform/grouped"
)

// A Format is one row of the table of formats. Other packages ask the row for what they need to
// know, and never test a format's name.
type Format struct {
	// Name is the [tensor.Container.Format] of its models.
	Name string
	// Extensions are those that promise a model, in lower case with the dot. A file that has one
	// but that no format recognises is a damaged model.
	Extensions []string
	// Runtime is the library by whose conventions its models are read.
	Runtime Runtime
	// SettingsApart says that a model's settings may lie in files beside it, such as config.json.
	SettingsApart bool

	// Sniff looks at a file cheaply; head is its first [tensor.HeadBytes]. It reports whether the
	// file is of this format, even if damaged. For a relative of the format that is no model, such
	// as a tokenizer, its error wraps [tensor.ErrNotModel] and says what the file is.
	Sniff func(in source.Input, head []byte) (bool, error)
	// Parse validates the headers and returns the tensors as stored. Its errors need not name the file.
	Parse func(in source.Input) (*tensor.Container, error)
	// ParseShard is Parse for one file alone, in a format whose Parse would gather the other shards.
	ParseShard func(in source.Input) (*tensor.Container, error)
	// Group, if set, joins the stored tensors that together make one weight.
	Group func(c *tensor.Container) (*tensor.Container, error)
	// Restore, if set, gives the weights the names and the layout of the model that was exported to the format.
	Restore func(c *tensor.Container) (*tensor.Container, error)
	// FromRaw, if set, makes a tensor from its stored bytes if dtype is one of the format's own types.
	FromRaw func(name, dtype string, shape []int64, raw blob.Blob) (*tensor.Tensor, bool, error)
	// FromParts, if set, puts a tensor of the type PartsDType together from its [tensor.Tensor.Parts].
	FromParts  func(name string, shape []int64, parts *tensor.Container) (*tensor.Tensor, error)
	PartsDType string

	// Write is nil for a format that is only read.
	Write tensor.Writer
	// CheckWrite is set if Write reads a tensor. It reports what Write would refuse before it does.
	CheckWrite func(c *tensor.Container) error
	// File is the name under which a mount offers what Write makes. Its extension tells pack the format.
	File string
	// CastType, if set, returns the type that [Format.Cast] gives a tensor when asked for another.
	CastType func(metadata meta.Map, t *tensor.Tensor, asked *codec.Type) *codec.Type
	// TextMetadata says that the format's metadata holds only strings.
	TextMetadata bool
	// KnownKeys, if set, returns the keys that have a meaning in a model with this metadata, each
	// with the type that it must have or "". A word that is 0 stands for any number.
	KnownKeys func(metadata meta.Map) map[string]string
	// CheckKey, if set, reports why an edit must not give a key the value that it has in metadata.
	CheckKey func(metadata meta.Map, key string) error
	// RunnableType, if set, returns the type to which Write converts a tensor that the user has put
	// into a model, so that the model runs. It returns nil for a tensor that can stay as it is.
	RunnableType func(metadata meta.Map, t *tensor.Tensor) *codec.Type
}

// A Runtime is a library whose conventions give a model's names and settings their meaning.
type Runtime int

// The zero Runtime is none.
const (
	// LlamaCpp keeps settings and vocabulary in the metadata, and pairs models with projectors.
	LlamaCpp Runtime = iota + 1
	// Transformers keeps them in files beside the weights, such as config.json.
	Transformers
)

// All returns the formats in the order they are tried: those with a magic number first.
func All() []Format { return slices.Clone(table) }

// table is filled by init, since the row of an index refers back to it.
var table []Format

func init() {
	table = []Format{
		{
			Name: gguf.Name, Extensions: []string{".gguf"}, Runtime: LlamaCpp,
			Sniff: gguf.Sniff, Parse: gguf.Parse, ParseShard: gguf.ParseAlone, Group: gguf.Group,
			Write: gguf.Write, File: "model.gguf",
			CastType: llamacpp.CastType, RunnableType: llamacpp.RunnableType,
			KnownKeys: llamacpp.KnownKeys, CheckKey: llamacpp.CheckKey,
		},
		{
			Name: nct.Name, Extensions: []string{".nct"},
			Sniff: nct.Sniff, Parse: nct.Parse, FromParts: nct.FromParts, PartsDType: nct.DType,
			Write: nct.Write, File: "model.nct",
		},
		{ // also reads llm.c's checkpoints and evaluation sets, which have names of their own
			Name:  llmc.TokensName,
			Sniff: llmc.Sniff, Parse: llmc.Parse,
			Write: llmc.WriteTokens, CheckWrite: llmc.CheckTokens, File: "tokens.bin",
		},
		{
			Name: numpy.NPYName, Extensions: []string{".npy"},
			Sniff: numpy.SniffNPY, Parse: numpy.ParseNPY,
		},
		{
			Name: pytorch.Name, Extensions: pytorch.Extensions(), Runtime: Transformers, SettingsApart: true,
			Sniff: pytorch.Sniff, Parse: pytorch.Parse, Group: groupPyTorch,
		},
		{
			Name: numpy.NPZName, Extensions: []string{".npz"}, SettingsApart: true,
			Sniff: numpy.SniffNPZ, Parse: numpy.ParseNPZ,
		},
		{
			Name: fermion.Name, Extensions: []string{fermion.Extension},
			Sniff: fermion.Sniff, Parse: fermion.Parse, FromRaw: fermion.FromRaw,
		},
		{
			Name: safetensors.Name, Extensions: []string{safetensors.Extension}, Runtime: Transformers,
			Sniff: safetensors.Sniff, Parse: safetensors.Parse, Group: grouped.Group, SettingsApart: true,
			Write: safetensors.Write, File: "model.safetensors", TextMetadata: true,
		},
		{ // an index of shards, whose model has the format of its shards
			Name:  "index",
			Sniff: shards.SniffIndex, Parse: parseIndex,
		},
		{
			Name: onnx.Name, Extensions: []string{onnx.Extension}, SettingsApart: true,
			Sniff: onnx.Sniff, Parse: onnx.Parse, Group: grouped.GroupONNX, Restore: exported.Restore,
		},
	}
}

func groupPyTorch(c *tensor.Container) (*tensor.Container, error) {
	c, err := pytorch.Group(c)
	if err != nil {
		return nil, err
	}
	return grouped.Group(c)
}

// Of returns the row of a container's format, or an empty row if it has none.
func Of(c *tensor.Container) Format { return Named(c.Format) }

// Named returns the row of that name, or an empty row if there is none.
func Named(name string) Format {
	format, _ := find(func(f Format) bool { return f.Name == name })
	return format
}

// OutputNames returns the names of the formats that can be written.
func OutputNames() (names []string) {
	for _, format := range table {
		if format.Write != nil {
			names = append(names, format.Name)
		}
	}
	return names
}

// OutputNamed returns the format of that name, if it can be written.
func OutputNamed(name string) (Format, bool) {
	return find(func(f Format) bool { return f.Write != nil && strings.EqualFold(f.Name, name) })
}

// OutputFor returns the format that a path's extension asks for, if it can be written.
func OutputFor(path string) (Format, bool) {
	return find(func(f Format) bool {
		return f.Write != nil && strings.EqualFold(filepath.Ext(f.File), filepath.Ext(path))
	})
}

// NamedLikeModel reports whether a file's name promises a model.
func NamedLikeModel(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	_, promised := find(func(f Format) bool { return slices.Contains(f.Extensions, extension) })
	return promised || shards.IsIndex(name)
}

func find(is func(Format) bool) (Format, bool) {
	for _, format := range table {
		if is(format) {
			return format, true
		}
	}
	return Format{}, false
}
