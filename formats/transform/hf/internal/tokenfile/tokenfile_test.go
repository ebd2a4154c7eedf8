package tokenfile_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/transform/hf/internal/tokenfile"
)

func TestEverySpellingIsRead(t *testing.T) {
	const escaped = `{"model": {"vocab": {"a": 1, "\"\u0120\\": 0}, "merges": ["a b", ["é", "\n"]]}}`
	for file, want := range map[string]string{
		escaped: `map[0:"Ġ\ 1:a] ["a b" "é \n"] []`,
		"\ufeff{\r\n\t\"model\":{\"vocab\":{}         ,\"merges\":[ ]}}\n": `map[] [] []`,
		`{"model": {"vocab": [["a", -1.5e1], ["b", 0]]}}`:                  `map[0:a 1:b] [] [-15 0]`,
	} {
		f, err := tokenfile.ReadTokenizer(blob.Bytes(file))
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		var merges []string
		for i := range f.Merges.Len() {
			merges = append(merges, string(f.Merges.At(i)))
		}
		if got := fmt.Sprintf("%v %q %v", maps.Collect(f.Tokens()), merges, f.Scores); got != want {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
	}
}

var damaged = map[string]string{
	`{"a": 1,}`: "where a string belongs", `{"a": 01}`: "an id", `{"a": -1}`: "an id", `{"a": 1.5}`: "where } belongs",
	`{"a" 1}`: "where : belongs", "{\"\xff\": 1}": "UTF-8", "{\"\n\": 1}": "byte 1", `{"\ud800": 1}`: "surrogate",
	`{"a": 99999999999999999999}`: "limit", `{"a\`: "EOF", `{"a": 1`: "EOF", "{}\x00": "more follows",
}

func TestDamageIsNamed(t *testing.T) {
	for file, want := range damaged {
		if _, err := tokenfile.ReadIDs(blob.Bytes(file)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

// Whatever is accepted, encoding/json reads alike.
func FuzzIDs(f *testing.F) {
	f.Add(`{"a": 1,         "\u00e9\"": 20}`)
	for _, file := range slices.Sorted(maps.Keys(damaged)) {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		read, err := tokenfile.ReadIDs(blob.Bytes(file))
		if err != nil || file[0] > '{' { // a byte order mark
			return
		}
		var want map[string]int
		got := map[string]int{}
		for id, token := range read.Tokens() {
			got[token] = id
		}
		if err := json.Unmarshal([]byte(file), &want); err != nil || !maps.Equal(got, want) {
			t.Errorf("got %v, want %v, %v", got, want, err)
		}
	})
}
