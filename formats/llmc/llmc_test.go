package llmc_test

import (
	"encoding/binary"
	"errors"
	"math"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

func fixture(t *testing.T, name string) []byte { return modeltest.ReadFile(t, "testdata/"+name+".bin") }

func TestFixtures(t *testing.T) { modeltest.CheckFixtures(t) }

func FuzzRead(f *testing.F) { modeltest.Fuzz(f, "m.bin", "testdata/*.bin", nil) }

func TestMetadata(t *testing.T) {
	const llama = `model="llama-3" block_size=32 vocab_size=11 n_layer=2 n_head=4 n_kv_head=2 n_embd=8 multiple_of=4 `
	for name, want := range map[string]string{
		"tokens-llama3": `model="llama-3" num_tokens=203`,
		"gpt2-v1":       `model="gpt-2" block_size=5 vocab_size=11 n_layer=2 n_head=2 n_embd=6 padded_vocab_size=11`,
		"llama3-master": llama + "rope_theta=500000 use_scaled_rope=1 max_gen_batch_size=4 version_major=3 " +
			"version_minor=1 ffn_hidden=28",
		"llama3-branch": llama + "use_scaled_rope=1 version_major=3 version_minor=1 ffn_dim_multiplier=1.3 " +
			"norm_eps=1e-05 rope_theta=500000 ffn_hidden=28",
	} {
		var got []string
		for key, value := range modeltest.Open(t, "testdata/"+name+".bin").Metadata.All() {
			text, _ := value.AppendJSON([]byte(key + "="))
			got = append(got, string(text))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestAFileMustHaveItsExactSize(t *testing.T) {
	for _, each := range modeltest.Fixtures(t, "testdata/*") {
		data := modeltest.ReadFile(t, each.Source)
		for _, size := range []int{4, 1023, 1025, len(data) - 2} {
			if _, err := modeltest.Read("m.bin", data[:size], nil); !errors.Is(err, blob.ErrTruncated) {
				t.Errorf("%s cut to %d bytes: got %v", each.Name, size, err)
			}
		}
		if _, err := modeltest.Read("m.bin", append(data, 0, 0), nil); err == nil ||
			!strings.Contains(err.Error(), "trailing") {
			t.Errorf("%s with more bytes: got %v", each.Name, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	const firstExample = 256
	for _, test := range []struct {
		file        string
		word, value int
		want        string
		notModel    bool
	}{
		{"tokens-gpt2", 1, 7, "version 7", false},
		{"tokens-gpt2", 2, -1, "negative", false},
		{"gpt2-v3", 1, 2, "version 2", false},
		{"gpt2-v3", 4, math.MaxInt32, "truncated", false},
		{"gpt2-v3", 6, math.MaxInt32, "too large", false},
		{"gpt2-v3", 6, 0, "n_embd as 0", false},
		{"gpt2-v3", 7, 10, "less than vocab_size", false},
		{"llama3-master", 5, 3, "does not divide", false},
		{"llama3-master", 9, 8, "multiple of 8", false},
		{"llama3-branch", 8, 0, "multiple_of as 0", false},
		{"eval", 2, -1, "negative", false},
		{"eval", firstExample, 7, "marker", false},
		{"eval", firstExample, 2<<16 | 65535, "its length as 2", false},
		{"eval", firstExample + 1, 1, "its position as 1", false},
		{"llama3-master", 7, 0, "LLaMA-3 debug state", true},
		{"gpt2-v3", 0, 20240327, "GPT-2 debug state", true},
		{"gpt2-v3", 0, 20240527, "optimizer state", true},
		{"gpt2-v3", 0, 20240328, "tokenizer", true},
	} {
		data := fixture(t, test.file)
		binary.LittleEndian.PutUint32(data[4*test.word:], uint32(test.value))
		_, err := modeltest.Read("m.bin", data, nil)
		if err == nil || !strings.Contains(err.Error(), test.want) ||
			errors.Is(err, tensor.ErrNotModel) != test.notModel {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestExamplesMustAgreeOnTheNumberOfCompletions(t *testing.T) {
	data := fixture(t, "eval")
	second := 1024 + binary.LittleEndian.Uint16(data[1026:])
	data[second+8] = 3
	if _, err := modeltest.Read("m.bin", data, nil); err == nil ||
		!strings.Contains(err.Error(), "example 1: it has 3 completions") {
		t.Errorf("got %v", err)
	}
}
