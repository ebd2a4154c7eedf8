package tokenizer

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"modelfs/formats/blob"
)

const (
	tiktokenName = "tiktoken.model"
	kimiCodeName = "tokenization_kimi.py"
	// kimiReservedTokens follow Kimi's ordinary ones.
	kimiReservedTokens = 256
	// maxTiktokenBytes bounds a token, since finding its merge takes quadratic time. Real ones have 256 at most.
	maxTiktokenBytes = 512
)

// readTiktoken reads Kimi's vocabulary, which has tokens by rank and no merges. The rest of that
// tokenizer is Python, in which the pattern is looked up.
func (t *original) readTiktoken(files *folder) bool {
	found := files.streamLines(tiktokenName, func(line []byte) error {
		encoded, rank, _ := bytes.Cut(line, []byte(" "))
		raw, err := base64.StdEncoding.AppendDecode(nil, encoded)
		switch {
		case err != nil || string(rank) != strconv.Itoa(len(t.texts)):
			return fmt.Errorf("%.100q is not a token in base64 and the rank %d", line, len(t.texts))
		case len(raw) > maxTiktokenBytes:
			return fmt.Errorf("a token is longer than the limit of %d bytes", maxTiktokenBytes)
		}
		return t.put(len(t.texts), spellBytes(string(raw)), normalToken, 0)
	})
	if !found {
		return false
	}
	if !files.parse(kimiCodeName, checkKimiPattern) {
		files.fail(tiktokenName, errors.New("only Kimi's is converted, and "+kimiCodeName+" is missing"))
	}
	t.model, t.splits = byteLevelModel, kimiSplits
	files.fail(tiktokenName, t.index())
	if files.err == nil {
		files.fail(tiktokenName, t.mergeByRank())
	}
	t.reserved = kimiReservedTokens
	return true
}

// checkKimiPattern expects the pattern's alternatives as the code's only raw strings in triple quotes.
func checkKimiPattern(file blob.Blob) error {
	code, err := blob.ReadUpTo(file, 0, maxSmallBytes)
	var alternatives []string
	for _, match := range regexp.MustCompile(`\br"""(.*)"""`).FindAllSubmatch(code, 64) {
		alternatives = append(alternatives, string(match[1]))
	}
	if pattern := strings.Join(alternatives, "|"); err == nil && pattern != kimiSplits[0] {
		err = fmt.Errorf("no known pre-tokenizer of llama.cpp splits text by %#.300q", pattern)
	}
	return err
}

// mergeByRank gives each token the merge in which the tokens before it end up, if there is one.
func (t *original) mergeByRank() error {
	for id, text := range t.texts {
		cuts := mergeLetters(text, func(start, _, end int) int {
			if rank, ok := t.ids[text[start:end]]; ok && int(rank) < id {
				return int(rank)
			}
			return -1
		})
		if len(cuts) == 3 {
			if err := t.merges.Add(text[:cuts[1]], " ", text[cuts[1]:]); err != nil {
				return err
			}
		}
	}
	return nil
}
