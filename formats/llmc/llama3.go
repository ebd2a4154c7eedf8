package llmc

import (
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

const (
	// wordLlamaWidth is zero in a debug state, which has the checkpoint's magic.
	wordLlamaWidth = 7
	// wordLlamaLayout is zero in the layout of llm.c's master branch, where it is norm_eps cut to
	// an integer, and the major version in that of its llama3 branch.
	wordLlamaLayout = 10
)

func parseLlama3(file blob.Blob, h header) (_ *tensor.Container, err error) {
	if err := h.checkVersion("LLaMA-3 checkpoints", 3, 5); err != nil {
		return nil, err
	}
	c := checkpoint{header: h}
	c.metadata.Set(modelKey, meta.Of(modelLlama3))
	c.setting("block_size", 2)
	vocabulary := c.setting("vocab_size", 3)
	c.layers = c.setting("n_layer", 4)
	heads, kvHeads := c.setting("n_head", 5), c.setting("n_kv_head", 6)
	width := c.setting("n_embd", wordLlamaWidth)
	isMaster := h.word(wordLlamaLayout) == 0
	if isMaster {
		c.readMasterWords()
	} else {
		c.header, err = readHeader(file, 2*headerBytes)
		if err != nil {
			return nil, err
		}
		c.readBranchWords()
	}
	err = c.requirePositive("block_size", "vocab_size", "n_layer", "n_head", "n_kv_head", "n_embd", "multiple_of")
	if err != nil {
		return nil, err
	}
	if width%heads != 0 {
		return nil, fmt.Errorf("n_head %d does not divide n_embd %d", heads, width)
	}
	embedding, head := single("transformer.wte.weight", vocabulary, width), single("lm_head.weight", vocabulary, width)
	rowsFor := func(hidden int64) []row {
		rows := weightRows(width, width+2*kvHeads*(width/heads), hidden)
		if isMaster {
			rows = slices.Insert(rows, firstFeedForward+1, perLayer("mlp.c_fc2.weight", hidden, width))
			return slices.Concat([]row{embedding}, rows, []row{head})
		}
		// The branch has biases that the model lacks, because it shares its code with GPT-2.
		rows[firstFeedForward].names = []string{"mlp.c_fc.weight", "mlp.c_fc2.weight"}
		return append([]row{embedding, head}, withBiases(rows)...)
	}

	// The feed-forward width is not stored, but the file's size is linear in it.
	multiple, _ := c.metadata.Get("multiple_of").Int()
	smallest, err := c.end(rowsFor(multiple))
	if err != nil {
		return nil, err
	}
	fixed, _ := c.end(rowsFor(0))
	variable, perStep := file.Size()-fixed, smallest-fixed
	steps := variable / perStep
	if steps < 1 || variable%perStep != 0 {
		return nil, fmt.Errorf("%w, or followed by trailing bytes: "+
			"no feed-forward width that is a multiple of %d gives a file of %d bytes",
			blob.ErrTruncated, multiple, file.Size())
	}
	c.metadata.Set("ffn_hidden", meta.Of(steps*multiple))
	return c.container(file, rowsFor(steps*multiple))
}

// readMasterWords leaves out ffn_dim_multiplier and norm_eps, which this layout cuts to integers.
func (c *checkpoint) readMasterWords() {
	c.setting("multiple_of", 9)
	c.setting("rope_theta", 11)
	c.setting("use_scaled_rope", 12)
	c.setting("max_gen_batch_size", 13)
	c.setting("version_major", 14)
	c.setting("version_minor", 15)
}

func (c *checkpoint) readBranchWords() {
	c.setting("multiple_of", 8)
	c.setting("use_scaled_rope", 9)
	c.setting("version_major", 10)
	c.setting("version_minor", 11)
	for i, key := range []string{"ffn_dim_multiplier", "norm_eps", "rope_theta"} {
		c.metadata.Set(key, meta.FromBits(meta.F32, uint64(c.header[headerBytes:].bits(i))))
	}
}
