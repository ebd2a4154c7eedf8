package pytorch

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/once"
)

// Evidence shows that no rank is lost from DCP's shard-*.safetensors, which record neither the
// number of ranks nor the shapes. The other kinds of checkpoint need none.
type Evidence struct {
	// Ranks is how many wrote the checkpoint, or 0 if that is unknown.
	Ranks int
	// Config is the folder of its config.json, unless that lies beside it.
	Config source.Store
}

var (
	embeddingName = once.Regexp(`(^|\.)(embed_tokens|tok_embeddings|word_embeddings|wte|lm_head)\.weight$`)
	// layerName has the name of a stack of layers, a number in it, and the rest.
	layerName = once.Regexp(`^(.*?\b(?:layers?|h|blocks?)\.)(\d+)(\..*)$`)
)

// checkAgainstConfig looks for each trace that a lost last rank leaves. Where every rank has a piece
// of every tensor, the embeddings are short. Where replicas take turns to save a piece, some layers'
// tensors are shorter than others'. In a pipeline, the last layers are gone.
func checkAgainstConfig(tensors []*tensor.Tensor, folder source.Store) error {
	file, err := hfconfig.Read(folder, hfconfig.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no %s to check the shapes against", hfconfig.Name)
	}
	if err != nil {
		return err
	}
	config := file.Settings
	if text := config.Object("text_config"); text != nil {
		config = text
	}
	if err := checkEmbeddings(tensors, config); err != nil {
		return err
	}
	return checkLayers(tensors, config.Integer(0, "num_hidden_layers", "n_layer", "n_layers", "num_layers"))
}

func checkEmbeddings(tensors []*tensor.Tensor, config hfconfig.Settings) error {
	want := []int64{config.Integer(0, "vocab_size"), config.Integer(0, "hidden_size", "n_embd", "d_model")}
	found := false
	for _, t := range tensors {
		if !embeddingName().MatchString(t.Name) {
			continue
		}
		if !slices.Equal(t.Shape, want) {
			return fmt.Errorf("tensor %.100q is %v where %s has %v", t.Name, t.Shape, hfconfig.Name, want)
		}
		found = true
	}
	if !found {
		return fmt.Errorf("there are no embeddings to check against %s", hfconfig.Name)
	}
	return nil
}

func checkLayers(tensors []*tensor.Tensor, count int64) error {
	last, hasLast := fmt.Sprint(count-1), false
	firsts := map[string]*tensor.Tensor{}
	for _, t := range tensors {
		parts := layerName().FindStringSubmatch(t.Name)
		if parts == nil {
			continue
		}
		hasLast = hasLast || parts[2] == last
		role := parts[1] + "*" + parts[3]
		first := firsts[role]
		if first == nil {
			firsts[role] = t
		} else if !slices.Equal(t.Shape, first.Shape) {
			return fmt.Errorf("tensor %.100q is %v where %.100q is %v", t.Name, t.Shape, first.Name, first.Shape)
		}
	}
	if !hasLast {
		return fmt.Errorf("the last of the %d layers of %s has no tensors", count, hfconfig.Name)
	}
	return nil
}
