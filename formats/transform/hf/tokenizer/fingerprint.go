package tokenizer

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// probe is the text by whose ids llama.cpp's converter recognizes a vocabulary.
const probe = "\n \n\n \n\n\n \t \t\t \t\n  \n   \n    \n     \n" +
	"🚀 (normal) 😶\u200d🌫\ufe0f (multiple emojis concatenated) ✅ 🦙🦙" +
	" 3 33 333 3333 33333 333333 3333333 33333333 3.3 3..3 3...3 កាន់តែពិសេសអាច😁" +
	" ?我想在apple工作1314151天～ ------======= нещо на Български ''''''```````\"\"\"\"......!!!!!!??????" +
	" I've been 'told he's there, 'RE you sure? 'M not sure I'll make it, 'D you like some tea? We'Ve a'lL"

// choosePipeline picks the converter's name among pipelines that tokenize alike. The converter
// hashes the ids of the probe, after the first token if its version of transformers adds one.
func (t *original) choosePipeline(alike []pipeline, first []int) pipeline {
	if len(alike) == 1 {
		return alike[0]
	}
	ids := t.encode(probeWords(alike[0].splits))
	for _, each := range [][]int{slices.Concat(first, ids), ids} {
		asPython := strings.ReplaceAll(fmt.Sprint(each), " ", ", ")
		fingerprint := fmt.Sprintf("%.8x", sha256.Sum256([]byte(asPython)))
		for _, p := range alike {
			if strings.Contains(p.fingerprints, fingerprint) {
				return p
			}
		}
	}
	return alike[0]
}

// probeWords cuts up the probe, and spells its words in the byte-level alphabet.
func probeWords(splits []string) []string {
	words := []string{probe}
	for _, pattern := range splits {
		// Go has no lookahead. Instead the last alternative is captured, and gives a space back.
		splitter := regexp.MustCompile(strings.Replace(pattern, spaces, `(\s+)`, 1))
		var finer []string
		for _, rest := range words {
			for rest != "" {
				end := len(rest)
				switch match := splitter.FindStringSubmatchIndex(rest); {
				case match == nil:
				case match[0] > 0:
					end = match[0]
				case len(match) > 2 && match[2] == 0 && 1 < match[1] && match[1] < end:
					end = match[1] - 1
				default:
					end = match[1]
				}
				finer, rest = append(finer, rest[:end]), rest[end:]
			}
		}
		words = finer
	}
	for i, word := range words {
		words[i] = spellBytes(word)
	}
	return words
}

// byteLetters is GPT-2's alphabet: a printable byte of Latin-1 is itself, and the others follow from U+0100.
var byteLetters = func() (letters [256]rune) {
	next := rune(256)
	for b := range rune(256) {
		letters[b] = b
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			letters[b] = next
			next++
		}
	}
	return letters
}()

func spellBytes(raw string) string {
	spelled := make([]byte, 0, 2*len(raw))
	for i := range len(raw) {
		spelled = utf8.AppendRune(spelled, byteLetters[raw[i]])
	}
	return string(spelled)
}

// encode returns the ids of a few words. It indexes only the merges that could apply to them.
func (t *original) encode(words []string) (ids []int) {
	ranks := map[string]int{}
	for _, word := range words {
		cuts := letterCuts(word)
		for i, start := range cuts {
			for j := i + 2; j < len(cuts); j++ {
				if _, isToken := t.ids[word[start:cuts[j]]]; !isToken {
					continue
				}
				for _, cut := range cuts[i+1 : j] {
					ranks[word[start:cut]+" "+word[cut:cuts[j]]] = -1
				}
			}
		}
	}
	for rank := range t.merges.Len() {
		if ranks[string(t.merges.At(rank))] < 0 {
			ranks[string(t.merges.At(rank))] = rank
		}
	}
	for _, word := range words {
		cuts := []int{0, len(word)}
		if _, isToken := t.ids[word]; !isToken || !t.ignoresMerges {
			cuts = mergeLetters(word, func(start, cut, end int) int {
				if rank, ok := ranks[word[start:cut]+" "+word[cut:end]]; ok {
					return rank
				}
				return -1
			})
		}
		for i, end := range cuts[1:] {
			if id, ok := t.ids[word[cuts[i]:end]]; ok {
				ids = append(ids, int(id))
			}
		}
	}
	return ids
}

// letterCuts returns the offsets of a word's letters, and its length.
func letterCuts(word string) []int {
	cuts := make([]int, 0, len(word)+1)
	for at := range word {
		cuts = append(cuts, at)
	}
	return append(cuts, len(word))
}

// mergeLetters is BPE. It returns those of letterCuts that are left once no two neighbours have a
// rank. rankOf is negative for two that have none.
func mergeLetters(word string, rankOf func(start, cut, end int) int) []int {
	cuts := letterCuts(word)
	for {
		best, bestRank := 0, 0
		for i := 1; i+1 < len(cuts); i++ {
			if rank := rankOf(cuts[i-1], cuts[i], cuts[i+1]); rank >= 0 && (best == 0 || rank < bestRank) {
				best, bestRank = i, rank
			}
		}
		if best == 0 {
			return cuts
		}
		cuts = slices.Delete(cuts, best, best+1)
	}
}
