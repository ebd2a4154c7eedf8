package checkpoint_test

import (
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/meta"
	"modelfs/formats/transform/hf/checkpoint"
)

func FuzzDescription(f *testing.F) {
	f.Add(`{"a": {"b": [1, NaN]}, "chat_template": [{"name": "x"}], "target_modules": ["v", "q"]}`)
	f.Add(`{"added_tokens": [{"id": 1, "content": "x"}], "model": {"vocab": {"a": 0}, "merges": [["a", "b"], "c d"]}}`)
	f.Add(`{"model": {"vocab": [["a", -1]]}}`)
	f.Fuzz(func(t *testing.T, contents string) {
		for _, name := range []string{
			"config.json", "tokenizer_config.json", "tokenizer.json", "vocab.json", "merges.txt",
		} {
			keys, err := checkpoint.Description{name: blob.Bytes(contents)}.Metadata()
			if err != nil {
				t.Fatalf("%s: only a failure of the storage is an error: %v", name, err)
			}
			plain, _ := checkpoint.Comparable(keys, meta.Map{}, func(string) bool { return false })
			for key, value := range plain.All() {
				if _, err := value.Preview(40); err != nil {
					t.Fatalf("%s: %s: %v", name, key, err)
				}
			}
		}
	})
}
