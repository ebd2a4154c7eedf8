// Package llmc reads the binary files of llm.c (token shards, eval files and checkpoints) and
// writes its token shards.
//
// The files hold no names and no offsets: both follow from a header of 256 numbers. So a file's
// size must be exactly what its header implies, and that is checked before any tensor is made.
package llmc

import (
	"encoding/binary"
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// The values of [tensor.Container.Format].
const (
	TokensName     = "llmc-tokens"
	evalName       = "llmc-eval"
	checkpointName = "llmc-checkpoint"
)

const (
	magicGPT2Tokens   = 20240520
	magicLlama3Tokens = 20240801
	magicEval         = 20240522
	magicGPT2         = 20240326
	magicLlama3       = 20240803 // also of its debug state
	magicGPT2Debug    = 20240327
	magicOptimizer    = 20240527
	magicTokenizer    = 20240328

	headerBytes = 1024

	modelKey    = "model"
	modelGPT2   = "gpt-2"
	modelLlama3 = "llama-3"
)

// A header is the start of a file: 32-bit words, of which the first two are the magic and the version.
type header []byte

func (h header) has(word int) bool { return len(h) >= 4*(word+1) }

func (h header) bits(word int) uint32 { return binary.LittleEndian.Uint32(h[4*word:]) }

func (h header) word(word int) int64 { return int64(int32(h.bits(word))) }

func (h header) version() int { return int(h.word(1)) }

func (h header) checkVersion(kind string, known ...int) error {
	if !slices.Contains(known, h.version()) {
		return fmt.Errorf("version %d of llm.c's %s is not supported, only %v", h.version(), kind, known)
	}
	return nil
}

// Sniff reports whether a file is one of llm.c's.
func Sniff(_ source.Input, head []byte) (bool, error) {
	h := header(head)
	if !h.has(0) {
		return false, nil
	}
	var relative string
	switch h.word(0) {
	case magicGPT2Tokens, magicLlama3Tokens, magicEval, magicGPT2:
		return true, nil
	case magicLlama3:
		if !h.has(wordLlamaWidth) || h.word(wordLlamaWidth) != 0 {
			return true, nil
		}
		relative = "LLaMA-3 debug state"
	case magicGPT2Debug:
		relative = "GPT-2 debug state"
	case magicOptimizer:
		relative = "optimizer state"
	case magicTokenizer:
		relative = "tokenizer"
	default:
		return false, nil
	}
	return false, fmt.Errorf("%w: it is llm.c's %s; open the checkpoint beside it", tensor.ErrNotModel, relative)
}

// Parse reads a checkpoint, a file of tokens or an evaluation set.
func Parse(in source.Input) (*tensor.Container, error) {
	h, err := readHeader(in, headerBytes)
	if err != nil {
		return nil, err
	}
	switch h.word(0) {
	case magicGPT2Tokens:
		return parseTokens(in.Blob, h, gpt2Tokens)
	case magicLlama3Tokens:
		return parseTokens(in.Blob, h, llama3Tokens)
	case magicEval:
		return parseEval(in.Blob, h)
	case magicGPT2:
		return parseGPT2(in.Blob, h)
	}
	return parseLlama3(in.Blob, h)
}

func readHeader(file blob.Blob, size int64) (header, error) {
	if file.Size() < size {
		return nil, blob.Truncated("the header", size, file.Size())
	}
	return blob.ReadUpTo(file, 0, size)
}

// checkEnd requires the file to end where its header says.
func checkEnd(file blob.Blob, end int64) error {
	switch size := file.Size(); {
	case size < end:
		return blob.Truncated("the data", end, size)
	case size > end:
		return fmt.Errorf("%d trailing bytes follow the data, which ends at byte %d", size-end, end)
	}
	return nil
}
