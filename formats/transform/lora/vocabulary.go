package lora

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

const (
	headPath = "lm_head"
	headName = headPath + ".weight"
)

// embeddingNames end the name of a language model's token embeddings.
var embeddingNames = []string{"embed_tokens.weight", "wte.weight", "word_embeddings.weight", "embed_in.weight"}

// A vocabulary is the two weights that have a row for each token. They may be one and the same.
type vocabulary struct {
	// embedding and head are names in the base, or "". A tied head need not be stored.
	embedding, head string
	isTied          bool
	// canResize is set where the number of tokens can be changed.
	canResize bool
}

// tieHead finds the vocabulary, given tie_word_embeddings or nil. If the adapter trains one of two tied
// weights by itself, it makes them two, and reports that.
func (w *merger) tieHead(isTied any, c *config) (untied bool) {
	var found []string
	for name := range w.weights {
		if slices.ContainsFunc(embeddingNames, func(ending string) bool { return hasEnding(name, ending) }) {
			found = append(found, name)
		}
	}
	w.head = w.find(headName)
	if len(found) != 1 {
		return false
	}
	w.embedding = found[0]
	w.isTied = isTied == true || isTied == nil && w.head == ""
	isSaved := c.lists("modules_to_save", headPath) ||
		c.lists("modules_to_save", strings.TrimSuffix(w.embedding, ".weight"))
	if !w.isTied || !isSaved || c.isSet("ensure_weight_tying") {
		return false
	}
	if w.head == "" {
		w.head = headName
		if strings.HasPrefix(w.embedding, "language_model.") {
			w.head = "language_model." + headName
		}
	}
	w.isTied = false
	w.put(w.head, w.weights[w.embedding])
	return true
}

// resolve is the finder for a head that may be tied or new.
func (w *merger) resolve(name string) string {
	switch {
	case !hasEnding(name, headName) || w.embedding == "":
		return w.find(name)
	case w.isTied:
		return w.embedding
	}
	return w.head
}

// distinctModules leaves out the head's module if it is the embeddings' own, transposed, as
// ensure_weight_tying saves it. The one weight was trained with that product once, though
// merge_and_unload adds it twice.
func (w *merger) distinctModules(a *Adapter) ([]*module, error) {
	modules := slices.Clone(a.modules)
	// PEFT comes to the embeddings before the head.
	slices.SortStableFunc(modules, func(a, b *module) int { return cmp.Compare(b.layout, a.layout) })
	var tied []*module
	for _, m := range modules {
		if w.isTied && m.parts[down] != nil && w.resolve(m.path+".weight") == w.embedding {
			tied = append(tied, m)
		}
	}
	if len(tied) == 2 && a.peft.isSet("ensure_weight_tying") {
		embedding, head := tied[0], tied[1]
		same, err := isTranspose(head.parts[down], embedding.parts[up])
		if same || err != nil {
			w.notes = append(w.notes, "the product that the embeddings share with the head is added once, "+
				"as in training; PEFT's merge adds it twice")
			return slices.DeleteFunc(modules, func(m *module) bool { return m == head }), err
		}
	}
	for _, m := range tied {
		w.notes = append(w.notes, fmt.Sprintf("the embeddings and the head are one weight, so as in PEFT "+
			"both change with %.100q; in training only one did", m.path))
	}
	return modules, nil
}

func isTranspose(a, b *tensor.Tensor) (bool, error) {
	b, err := ops.Transpose(b)
	if err != nil {
		return false, err
	}
	return sameValues(a, b)
}

func sameValues(a, b *tensor.Tensor) (bool, error) {
	if !slices.Equal(a.Shape, b.Shape) {
		return false, nil
	}
	left, errLeft := a.As(codec.F32)
	right, errRight := b.As(codec.F32)
	if err := cmp.Or(errLeft, errRight); err != nil {
		return false, err
	}
	return blob.Equal(left, right)
}

func (w *merger) mayResize(old, t *tensor.Tensor) bool {
	isOfTokens := old.Name == w.embedding || old.Name == w.head || hasEnding(old.Name, headPath+".bias")
	return w.canResize && isOfTokens && len(t.Shape) > 0 && len(old.Shape) > 0 &&
		slices.Equal(old.Shape[1:], t.Shape[1:])
}

func (w *merger) finishVocabulary() error {
	if w.embedding == "" || w.head == "" {
		return nil
	}
	embedding, head := w.weights[w.embedding], w.weights[w.head]
	_, embeddingChanged := w.changedBy[w.embedding]
	_, headChanged := w.changedBy[w.head]
	switch {
	case w.isTied && embeddingChanged:
		w.put(w.head, embedding)
	case (embeddingChanged || headChanged) && tokensIn(embedding) != tokensIn(head):
		return fmt.Errorf("it leaves %d tokens in %.100q, but %d in %.100q",
			tokensIn(embedding), embedding.Name, tokensIn(head), head.Name)
	}
	return nil
}

// tokensIn is 0 for a tensor that is absent, or has no rows.
func tokensIn(t *tensor.Tensor) int64 {
	if t == nil || len(t.Shape) == 0 {
		return 0
	}
	return t.Shape[0]
}
