package tokenizer

import (
	"bytes"
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"unicode/utf8"

	"modelfs/formats/meta"
	"modelfs/formats/transform/hf/internal/tokenfile"
	"modelfs/internal/parallel"
	"modelfs/internal/whole"
)

// SentencePiece joins the two neighbours that make the token with the highest score, and the
// library tokenizers the two that come first in a list of merges. Each follows from the other.

// scoreByMerges scores each token by the rank of its merges. The converter gives all one score,
// with which llama.cpp merges from left to right. Tokens whose merges are mixed, as those of runs
// of spaces are, had one score and get one again.
func (t *original) scoreByMerges() error {
	results := make([]int32, t.merges.Len())
	lastRank := make([]int32, len(t.texts))
	var joined []byte
	for rank := range results {
		left, right, _ := bytes.Cut(t.merges.At(rank), []byte(" "))
		joined = append(append(joined[:0], left...), right...)
		id, ok := t.ids[string(joined)]
		if !ok {
			return fmt.Errorf("the merge %.100q makes no token", t.merges.At(rank))
		}
		results[rank], lastRank[id] = id, int32(rank)
	}
	for id, text := range t.texts {
		if text != "" {
			t.scores[id] = -float32(len(results) + 1) // no merge makes it, so it comes last
		}
	}
	score, tiedUntil := float32(0), int32(-1)
	for rank, id := range results {
		if int32(rank) > tiedUntil {
			score--
		}
		t.scores[id], tiedUntil = score, max(tiedUntil, lastRank[id])
	}
	return nil
}

// A merge is a token, and where its text divides into two others.
type merge struct{ id, cut int32 }

// maxPieceBytes bounds the tokens that are searched for merges, which takes quadratic time.
// SentencePiece makes them of 16 characters by default.
const maxPieceBytes = 512

// mergesByScore returns every way to make an ordinary token of two others, in SentencePiece's order.
func (v *vocabulary) mergesByScore() ([]merge, error) {
	pages := make([][]merge, whole.DivideUp(len(v.texts), meta.PageLen))
	var count atomic.Int64
	err := parallel.Each(len(pages), runtime.GOMAXPROCS(0), func(page int) (err error) {
		pages[page], err = v.mergesOf(page*meta.PageLen, min((page+1)*meta.PageLen, len(v.texts)))
		if count.Add(int64(len(pages[page]))) > tokenfile.MaxTokens {
			return errUndetermined
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	merges := slices.Concat(pages...)
	// Among equal scores SentencePiece goes from left to right, so the left token keeps growing.
	slices.SortFunc(merges, func(a, b merge) int {
		if byScore := cmp.Compare(v.scores[b.id], v.scores[a.id]); byScore != 0 {
			return byScore
		}
		if a.id == b.id {
			return cmp.Compare(b.cut, a.cut)
		}
		letters := utf8.RuneCountInString
		textA, textB := v.texts[a.id], v.texts[b.id]
		return cmp.Or(
			cmp.Compare(letters(textB[:b.cut]), letters(textA[:a.cut])),
			cmp.Compare(letters(textB), letters(textA)),
			cmp.Compare(a.id, b.id),
		)
	})
	if n := len(merges); n > 1 && v.scores[merges[0].id] == v.scores[merges[n-1].id] {
		return nil, errUndetermined // the converter had no tokenizer.model, and lost the order
	}
	return merges, nil
}

// mergesOf returns those that make the tokens from first to before end.
func (v *vocabulary) mergesOf(first, end int) (merges []merge, _ error) {
	isNormal := func(text string) bool {
		id, ok := v.ids[text]
		return ok && v.kinds[id] == normalToken
	}
	for id := first; id < end; id++ {
		text := v.texts[id]
		if v.kinds[id] != normalToken {
			continue
		}
		if len(text) > maxPieceBytes {
			return nil, errUndetermined
		}
		for cut := range text {
			if cut > 0 && isNormal(text[:cut]) && isNormal(text[cut:]) {
				merges = append(merges, merge{int32(id), int32(cut)})
			}
		}
	}
	return merges, nil
}
