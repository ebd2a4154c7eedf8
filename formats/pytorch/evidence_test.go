package pytorch_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/pytorch"
	"modelfs/formats/source"
)

// rowsFile returns a rank's file that has one row of two bytes of each tensor, at that place.
func rowsFile(row int, names ...string) []byte {
	var entries, places []string
	for i, name := range names {
		const entry = `%q:{"dtype":"U8","shape":[1,2],"data_offsets":[%d,%d]}`
		entries = append(entries, fmt.Sprintf(entry, name, 2*i, 2*i+2))
		places = append(places, fmt.Sprintf(`%q:{"saved_offsets":[%d,0]}`, name, row))
	}
	header := fmt.Sprintf(`{"__metadata__":{"DCP_SHARDING_INFO":%q},%s}`,
		"{"+strings.Join(places, ",")+"}", strings.Join(entries, ","))
	length := binary.LittleEndian.AppendUint64(nil, uint64(len(header)))
	return slices.Concat(length, []byte(header), make([]byte, 2*len(names)))
}

func TestALostLastRankIsNoticed(t *testing.T) {
	const embed, first, second = "model.embed_tokens.weight", "model.layers.0.w", "model.layers.1.w"
	config := source.Memory{"config.json": []byte(`{"vocab_size": 2, "hidden_size": 2, "num_hidden_layers": 2}`)}
	for trace, ranks := range map[string][][]byte{
		"is [1 2] where config.json has [2 2]": {rowsFile(0, embed, first, second), rowsFile(1, embed, first, second)},
		`is [1 2] where "` + first: {
			rowsFile(0, embed, first, second), rowsFile(1, embed, first), rowsFile(1, second),
		},
		"the last of the 2 layers": {rowsFile(0, embed, first), rowsFile(1, embed), rowsFile(0, second)},
		"no embeddings":            {rowsFile(0, first, second), rowsFile(0, embed), rowsFile(1, embed)},
	} {
		files := source.Memory{}
		for rank, file := range ranks {
			files[hfFile(rank)] = file
		}
		parse := func(evidence pytorch.Evidence) error {
			in, _ := files.Open(hfFile(0))
			_, err := pytorch.ParseRanks(in, evidence)
			return err
		}
		byConfig, byCount := pytorch.Evidence{Config: config}, pytorch.Evidence{Ranks: len(ranks)}
		if parse(byConfig) != nil || parse(byCount) != nil {
			t.Errorf("%s: the whole is refused: %v, %v", trace, parse(byConfig), parse(byCount))
		}
		if err := parse(pytorch.Evidence{}); !says(err, fmt.Sprint("--ranks ", len(ranks))) {
			t.Errorf("%s: without evidence, got %v", trace, err)
		}
		last := hfFile(len(ranks) - 1)
		if err := parse(pytorch.Evidence{Ranks: len(ranks) - 1}); !says(err, last+" is no part") {
			t.Errorf("%s: with too few ranks stated, got %v", trace, err)
		}
		delete(files, last)
		if trace == "no embeddings" {
			delete(files, hfFile(1))
			last = hfFile(1)
		}
		if !says(parse(byConfig), trace) || !says(parse(byCount), last) {
			t.Errorf("%s: got %v, and %v", trace, parse(byConfig), parse(byCount))
		}
	}
}
