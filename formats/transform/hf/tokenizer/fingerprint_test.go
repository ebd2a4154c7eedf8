package tokenizer

import (
	"encoding/json"
	"slices"
	"testing"

	"modelfs/internal/modeltest"
)

func TestProbeIsCutAsTokenizersCutsIt(t *testing.T) {
	var recorded map[string][]string
	if err := json.Unmarshal(modeltest.ReadFile(t, "testdata/probe_words.json"), &recorded); err != nil {
		t.Fatal(err)
	}
	for _, p := range pipelines {
		if p.fingerprints == "" {
			continue
		}
		i := slices.IndexFunc(pipelines, func(first pipeline) bool { return slices.Equal(first.splits, p.splits) })
		if got, want := probeWords(p.splits), recorded[pipelines[i].name]; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", p.name, got, want)
		}
	}
}
