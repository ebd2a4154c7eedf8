package llmc

import (
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/scan"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

const (
	// maxEvalBytes bounds an eval file, whose tensors are held in memory. HellaSwag's is 3.6 MB.
	maxEvalBytes = 128 << 20

	exampleMarker = 65535
)

// An evalReader sorts the words of the examples into one array for each field.
type evalReader struct {
	*scan.Cursor
	labels                blob.Bytes
	contexts, completions tokenRuns
	choices               uint16
	longest               int64
}

type tokenRuns struct{ lengths, tokens blob.Bytes }

func parseEval(file blob.Blob, h header) (*tensor.Container, error) {
	if err := h.checkVersion("eval files", 1); err != nil {
		return nil, err
	}
	if file.Size() > maxEvalBytes {
		return nil, fmt.Errorf("the eval file has %d bytes, more than the limit of %d", file.Size(), maxEvalBytes)
	}
	examples := h.word(2)
	if examples < 0 {
		return nil, fmt.Errorf("the number of examples is negative: %d", examples)
	}
	r := evalReader{Cursor: scan.NewCursor(file, headerBytes)}
	for position := range examples {
		r.example(position)
		if r.Err() != nil {
			return nil, fmt.Errorf("example %d: %w", position, r.Err())
		}
	}
	if err := checkEnd(file, r.Offset()); err != nil {
		return nil, err
	}
	c := tensor.Container{Format: evalName, Version: h.version()}
	c.Metadata.Set("num_examples", meta.Of(int32(examples)))
	c.Metadata.Set("num_completions", meta.Of(int32(r.choices)))
	c.Metadata.Set("longest_example_bytes", meta.Of(int32(h.word(3))))
	if h.word(3) != r.longest {
		c.Oddities = []string{fmt.Sprintf("the longest example has %d bytes, but the header says %d",
			r.longest, h.word(3))}
	}
	vector := func(name string, words blob.Bytes) *tensor.Tensor {
		return tensor.New(name, codec.U16, []int64{words.Size() / 2}, words)
	}
	c.Tensors = []*tensor.Tensor{
		vector("labels", r.labels),
		vector("context_lengths", r.contexts.lengths),
		vector("context_tokens", r.contexts.tokens),
		tensor.New("completion_lengths", codec.U16, []int64{examples, int64(r.choices)}, r.completions.lengths),
		vector("completion_tokens", r.completions.tokens),
	}
	return tensor.NewContainer(c)
}

func (r *evalReader) example(position int64) {
	start := r.Offset()
	marker := r.U16()
	if marker != exampleMarker {
		r.Failf("it starts with %d at byte %d, not with the marker %d", marker, start, exampleMarker)
	}
	length := int64(r.U16())
	stated := int64(r.U16())
	if stated != position {
		r.Failf("it gives its position as %d", stated)
	}
	r.labels = append(r.labels, r.Bytes(2)...)
	choices := r.U16()
	if position == 0 {
		r.choices = choices
	} else if choices != r.choices {
		r.Failf("it has %d completions, but the first has %d", choices, r.choices)
	}
	r.run(&r.contexts)
	for range r.choices {
		r.run(&r.completions)
	}
	if taken := r.Offset() - start; taken != length {
		r.Failf("it takes %d bytes, but gives its length as %d", taken, length)
	}
	r.longest = max(r.longest, length)
}

func (r *evalReader) run(into *tokenRuns) {
	length := r.U16()
	into.lengths = append(into.lengths, byte(length), byte(length>>8))
	into.tokens = append(into.tokens, r.Bytes(2*int(length))...)
}
