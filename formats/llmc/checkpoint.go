package llmc

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// maxLayers bounds a checkpoint's n_layer.
const maxLayers = 1 << 14

// A row is tensors of one shape that lie together. If it is layered, its names are stored for the
// first layer, then for the second, and so on.
type row struct {
	names   []string
	shape   []int64
	layered bool
}

func single(name string, shape ...int64) row { return row{[]string{name}, shape, false} }

func perLayer(name string, shape ...int64) row { return row{[]string{name}, shape, true} }

// weightRows returns the weights that all models have after their embeddings. The first matrix of
// the feed-forward network, at [firstFeedForward], has hidden rows.
func weightRows(width, qkv, hidden int64) []row {
	return []row{
		perLayer("ln_1.weight", width),
		perLayer("attn.c_attn.weight", qkv, width),
		perLayer("attn.c_proj.weight", width, width),
		perLayer("ln_2.weight", width),
		firstFeedForward: perLayer("mlp.c_fc.weight", hidden, width),
		perLayer("mlp.c_proj.weight", width, hidden),
		single("transformer.ln_f.weight", width),
	}
}

const firstFeedForward = 4

// withBiases puts a row of biases after each row of weights.
func withBiases(weights []row) (rows []row) {
	for _, r := range weights {
		biases := row{nil, r.shape[:1], r.layered}
		for _, name := range r.names {
			biases.names = append(biases.names, strings.TrimSuffix(name, "weight")+"bias")
		}
		rows = append(rows, r, biases)
	}
	return rows
}

// A checkpoint is what a header says about a file of weights.
type checkpoint struct {
	header   header
	layers   int64
	metadata meta.Map
}

// setting records a word of the header under key and returns it.
func (c *checkpoint) setting(key string, word int) int64 {
	c.metadata.Set(key, meta.Of(int32(c.header.word(word))))
	return c.header.word(word)
}

// requirePositive also ensures that every layer takes bytes, so that the file's size bounds their number.
func (c *checkpoint) requirePositive(keys ...string) error {
	for _, key := range keys {
		if n, _ := c.metadata.Get(key).Int(); n <= 0 {
			return fmt.Errorf("the header gives %s as %d, but it must be positive", key, n)
		}
	}
	return nil
}

func (c *checkpoint) dtype() *codec.Type {
	if c.header.version() == 5 {
		return codec.BF16
	}
	return codec.F32
}

func (c *checkpoint) count(r row) int64 {
	if r.layered {
		return c.layers * int64(len(r.names))
	}
	return int64(len(r.names))
}

// end returns the size of a file of these rows.
func (c *checkpoint) end(rows []row) (int64, error) {
	total := int64(len(c.header))
	for _, r := range rows {
		bytes, err := tensor.CheckShape(append([]int64{c.dtype().Size(c.count(r))}, r.shape...))
		total += bytes
		if err != nil || total > tensor.MaxElements {
			return 0, errors.New("the sizes in the header are too large: together they pass 2^56 bytes")
		}
	}
	return total, nil
}

func (c *checkpoint) container(file blob.Blob, rows []row) (*tensor.Container, error) {
	end, err := c.end(rows)
	if err == nil {
		err = checkEnd(file, end)
	}
	if err != nil {
		return nil, err
	}
	if c.layers > maxLayers {
		return nil, fmt.Errorf("%d layers are more than the limit of %d", c.layers, maxLayers)
	}
	var tensors []*tensor.Tensor
	offset := int64(len(c.header))
	for _, r := range rows {
		elements, _ := tensor.CheckShape(r.shape) // end has checked it
		for i := range int(c.count(r)) {
			name := r.names[i%len(r.names)]
			if r.layered {
				name = "transformer.h." + strconv.Itoa(i/len(r.names)) + "." + name
			}
			raw := blob.Slice(file, offset, c.dtype().Size(elements))
			tensors = append(tensors, tensor.New(name, c.dtype(), r.shape, raw))
			offset += raw.Size()
		}
	}
	return tensor.NewContainer(tensor.Container{
		Format: checkpointName, Version: c.header.version(), Metadata: c.metadata, Tensors: tensors,
	})
}

func parseGPT2(file blob.Blob, h header) (*tensor.Container, error) {
	// Versions 2 and 4 mixed two types, and 2 had more than one meaning. llm.c refuses them too.
	if err := h.checkVersion("GPT-2 checkpoints", 1, 3, 5); err != nil {
		return nil, err
	}
	c := checkpoint{header: h}
	c.metadata.Set(modelKey, meta.Of(modelGPT2))
	positions := c.setting("block_size", 2)
	vocabulary := c.setting("vocab_size", 3)
	c.layers = c.setting("n_layer", 4)
	c.setting("n_head", 5)
	width := c.setting("n_embd", 6)
	paddedWord := 7
	if h.version() == 1 {
		paddedWord = 3 // it has no padding
	}
	padding := c.setting("padded_vocab_size", paddedWord) - vocabulary
	if err := c.requirePositive("block_size", "vocab_size", "n_layer", "n_head", "n_embd"); err != nil {
		return nil, err
	}
	if padding < 0 {
		return nil, fmt.Errorf("padded_vocab_size %d is less than vocab_size %d", vocabulary+padding, vocabulary)
	}
	rows := []row{single("transformer.wte.weight", vocabulary, width)}
	if padding > 0 { // apart from the embedding, so that it compares with other copies of the model
		rows = append(rows, single("transformer.wte.padding", padding, width))
	}
	rows = append(rows, single("transformer.wpe.weight", positions, width))
	return c.container(file, append(rows, withBiases(weightRows(width, 3*width, 4*width))...))
}
