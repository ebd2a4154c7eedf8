package pytorch_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

const (
	dcpIndex  = ".metadata"
	zeroModel = "mp_rank_00_model_states.pt"
)

func rankFile(rank int) string { return fmt.Sprintf("model_world_size_4_rank_%d.pt", rank) }

func zeroFile(rank int) string {
	return fmt.Sprintf("bf16_zero_pp_rank_%d_mp_rank_00_optim_states.pt", rank)
}

func hfFile(rank int) string {
	return fmt.Sprintf("shard-%05d-model-00001-of-00001.safetensors", rank+1)
}

// filesOf returns the files of a folder in testdata.
func filesOf(t testing.TB, folder string) source.Memory {
	t.Helper()
	if strings.HasPrefix(folder, "zero") {
		folder += "/global_step1"
	}
	entries, err := os.ReadDir("testdata/" + folder)
	if err != nil {
		t.Fatal(err)
	}
	files := source.Memory{}
	for _, entry := range entries {
		files[entry.Name()] = modeltest.ReadFile(t, "testdata/"+folder+"/"+entry.Name())
	}
	return files
}

func readIn(files source.Memory, name string) (*tensor.Container, error) {
	return modeltest.Read(name, files[name], files)
}

// membersOf returns the names and contents of a zip's members in turn, and where the contents of one are.
func membersOf(t testing.TB, file []byte, suffix string) (members []string, at int) {
	t.Helper()
	archive, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		t.Fatal(err)
	}
	for _, member := range archive.File {
		stream, err := member.Open()
		if err != nil {
			t.Fatal(err)
		}
		contents, _ := io.ReadAll(stream)
		members = append(members, member.Name, string(contents))
		if strings.HasSuffix(member.Name, suffix) {
			at = len(members) - 1
		}
	}
	return members, at
}

// withText returns a zip whose pickle has one text in place of another.
func withText(t *testing.T, file []byte, old, replacement string) []byte {
	t.Helper()
	members, at := membersOf(t, file, "/data.pkl")
	if !strings.Contains(members[at], old) {
		t.Fatalf("the pickle has no %q", old)
	}
	members[at] = strings.Replace(members[at], old, replacement, 1)
	return modeltest.Zip(zip.Store, members...)
}

func TestEveryRankOpensTheWhole(t *testing.T) {
	files := map[string]string{
		"dcp": "__2_0.distcp", "dcp-hf": hfFile(3), "dtensors": rankFile(2), "zero3": zeroFile(1),
	}
	for _, fixture := range modeltest.Fixtures(t, "testdata/*") {
		if name, ok := files[fixture.Name]; ok {
			c, err := readIn(filesOf(t, fixture.Name), name)
			if err != nil {
				t.Fatal(err)
			}
			fixture.Check(t, c)
			if len(c.Oddities) > 0 {
				t.Errorf("%s has the oddities %q", fixture.Name, c.Oddities)
			}
		}
	}
}

// A rank's pickle is wiped once it is read, so nothing that is shown may still refer to it.
func TestAnyCheckpointCanBeARank(t *testing.T) {
	for _, fixture := range modeltest.Fixtures(t, "testdata/*") {
		if filepath.Ext(fixture.Source) != ".pt" || filepath.Dir(fixture.Source) != "testdata" {
			continue
		}
		t.Run(fixture.Name, func(t *testing.T) {
			c, err := modeltest.Read("model_world_size_1_rank_0.pt", modeltest.ReadFile(t, fixture.Source), nil)
			if err != nil {
				t.Fatal(err)
			}
			fixture.Check(t, c)
		})
	}
}

func TestADamagedHeaderInARankFailsItsRead(t *testing.T) {
	const localHeaderBytes = 30
	files := filesOf(t, "sharded")
	files[rankFile(1)][bytes.Index(files[rankFile(1)], []byte("model_world_size_4_rank_1/data/0"))-localHeaderBytes]++
	c, err := readIn(files, rankFile(0))
	if err != nil {
		t.Fatal(err)
	}
	pinwheel, _ := c.Tensor("pinwheel")
	if _, err := blob.ReadAll(pinwheel.Raw); !says(err, rankFile(1)+": zip member") {
		t.Errorf("got %v", err)
	}
}

func TestOtherValuesAreMetadata(t *testing.T) {
	for _, want := range []struct{ folder, file, key, json string }{
		{"dcp", dcpIndex, "step", "7"},
		{"dcp", dcpIndex, "optimizer.betas", "[0.9,0.95]"},
		{"dcp-safetensors", dcpIndex, "step", "7"},
		{"dtensors", rankFile(0), "step", "7"},
		{"dtensors", rankFile(0), "step.rank_1", "null"},
		{"sharded", rankFile(0), "seed", "0"},
		{"sharded", rankFile(0), "seed.rank_3", "1"},
		{"zero2", zeroFile(0), "global_steps", "1"},
	} {
		c, err := readIn(filesOf(t, want.folder), want.file)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := c.Metadata.Get(want.key).AppendJSON(nil)
		if strings.ReplaceAll(string(got), " ", "") != want.json {
			t.Errorf("%s: %s is %s, want %s", want.folder, want.key, got, want.json)
		}
	}
}

func TestAMissingFileIsNamed(t *testing.T) {
	for _, each := range []struct{ folder, named, missing string }{
		{"dcp", dcpIndex, "__3_0.distcp"},
		{"dcp-safetensors", dcpIndex, "__0_0.distcp"},
		{"dcp-hf", hfFile(0), hfFile(1)},
		{"dcp-hf", hfFile(1), hfFile(0)},
		{"dtensors", rankFile(0), rankFile(3)},
		{"sharded", rankFile(1), rankFile(0)},
		{"zero1", zeroFile(0), zeroFile(2)},
		{"zero2", zeroFile(0), zeroModel},
		{"zero3", zeroFile(1), zeroFile(0)},
		{"zero3", zeroFile(0), "zero_pp_rank_2_" + zeroModel},
	} {
		files := filesOf(t, each.folder)
		delete(files, each.missing)
		if _, err := readIn(files, each.named); !says(err, each.missing) || !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s without %s: got %v", each.folder, each.missing, err)
		}
	}
	wantRefusal(t, hfFile(0), filesOf(t, "dcp-hf")[hfFile(0)], "shard-00002-*")
	wantRefusal(t, "__0_0.distcp", filesOf(t, "dcp")["__0_0.distcp"], ".metadata is missing")
}

func TestWhatDoesNotFitTogetherIsRefused(t *testing.T) {
	type files = source.Memory
	for _, each := range []struct {
		folder, named, want string
		damage              func(files)
	}{
		{"dcp", dcpIndex, "__1_0.distcp: truncated", func(f files) { f["__1_0.distcp"] = f["__1_0.distcp"][:5000] }},
		{"dcp", "__4_0.distcp", "another save", func(f files) { f["__4_0.distcp"] = f["__1_0.distcp"] }},
		{"dcp", dcpIndex, "truncated", func(f files) { f[dcpIndex] = f[dcpIndex][:900] }},
		{"dcp-hf", hfFile(0), hfFile(1) + " and " + hfFile(4) + " overlap", func(f files) {
			f[hfFile(4)] = f[hfFile(1)]
		}},
		{"dcp-hf", hfFile(0), "no piece holds", func(f files) { delete(f, hfFile(3)) }},
		{
			"dtensors", rankFile(0), rankFile(2) + " has the same piece as " + rankFile(1),
			func(f files) { f[rankFile(2)] = f[rankFile(1)] },
		},
		{"dtensors", rankFile(0), rankFile(3) + ": ", func(f files) { f[rankFile(3)] = f[rankFile(3)][:4000] }},
		{"sharded", rankFile(0), rankFile(1) + " overlap at [0:2, 2:3]", func(f files) {
			f[rankFile(1)] = withText(t, f[rankFile(1)], "(K\x00K\x03e", "(K\x00K\x02e")
		}},
		{"sharded", rankFile(0), rankFile(1) + ", of shape [3 2] at [0 4], lies outside", func(f files) {
			f[rankFile(1)] = withText(t, f[rankFile(1)], "(K\x00K\x03e", "(K\x00K\x04e")
		}},
		{"dtensors", rankFile(0), "step is 7 in one and 8", func(f files) {
			members, at := membersOf(t, f[rankFile(1)], "/data.pkl")
			end := strings.LastIndex(members[at], "K\x07")
			members[at] = members[at][:end] + "K\x08" + members[at][end+2:]
			f[rankFile(1)] = modeltest.Zip(zip.Store, members...)
		}},
		{"refused/steps2", zeroFile(0), zeroFile(1) + " are of different saves, at steps 1 and 2", func(files) {}},
		{"refused/steps3", zeroFile(0), zeroFile(1) + " are of different saves, at steps 1 and 2", func(files) {}},
		{"refused/partial", rankFile(0), `placement is "Partial"`, func(files) {}},
		{"zero2", zeroFile(0), zeroFile(3) + " is no part", func(f files) { f[zeroFile(3)] = f[zeroFile(0)] }},
		{"zero2", zeroFile(0), "mp_rank_01_model_states.pt shows", func(f files) {
			f["mp_rank_01_model_states.pt"] = nil
		}},
		{"zero2", zeroFile(0), "different saves", func(f files) { f[zeroFile(1)] = filesOf(t, "zero3")[zeroFile(1)] }},
		{"zero2", zeroFile(0), "take 130 values", func(f files) {
			f[zeroModel] = withShape(t, f[zeroModel])
		}},
	} {
		f := filesOf(t, each.folder)
		each.damage(f)
		if _, err := readIn(f, each.named); !says(err, each.want) {
			t.Errorf("%s: got %v, want %q", each.folder, err, each.want)
		}
	}
}

// withShape makes the first parameter of a ZeRO model file, of shape [7 5], larger.
func withShape(t *testing.T, file []byte) []byte {
	t.Helper()
	members, at := membersOf(t, file, "/data.pkl")
	before, after, _ := strings.Cut(members[at], "param_shapes")
	members[at] = before + "param_shapes" + strings.Replace(after, "K\x07K\x05", "K\x1aK\x05", 1)
	return modeltest.Zip(zip.Store, members...)
}

func TestADamagedPieceFailsItsRead(t *testing.T) {
	sound := filesOf(t, "dcp")
	c, err := readIn(sound, dcpIndex)
	if err != nil {
		t.Fatal(err)
	}
	rows, _ := c.Tensor("rows")
	secondPiece := modeltest.Contents(t, rows.Raw)[12:24]
	for want, damaged := range map[string][]byte{
		"CRC":                         bytes.Replace(sound["__1_0.distcp"], secondPiece, make([]byte, 12), 1),
		`__1_0.distcp: tensor "rows"`: make([]byte, len(sound["__1_0.distcp"])),
	} {
		files := maps.Clone(sound)
		files["__1_0.distcp"] = damaged
		c, err := readIn(files, dcpIndex)
		if err != nil {
			t.Fatal(err)
		}
		rows, _ := c.Tensor("rows")
		if _, err := blob.ReadAll(rows.Raw); !says(err, want) || !says(err, "__1_0.distcp") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReplicasThatDifferHaveNoValues(t *testing.T) {
	files := filesOf(t, "dtensors")
	c, err := readIn(files, rankFile(0))
	if err != nil {
		t.Fatal(err)
	}
	hybrid, _ := c.Tensor("hybrid")
	members, _ := membersOf(t, files[rankFile(2)], "")
	at := slices.Index(members, string(modeltest.Contents(t, hybrid.Raw)[:16]))
	members[at] = string(make([]byte, 16))
	files[rankFile(2)] = modeltest.Zip(zip.Store, members...)
	c, err = readIn(files, rankFile(0))
	if err != nil {
		t.Fatal(err)
	}
	for _, each := range c.Tensors {
		if _, err := blob.ReadAll(each.Raw); says(err, rankFile(2)+" differ") != (each.Name == "hybrid") {
			t.Errorf("%s: got %v", each.Name, err)
		}
	}
}

// fuzzIn changes one file of a checkpoint or, if member is not empty, the member of it that ends so.
func fuzzIn(f *testing.F, files source.Memory, named, changed, member string) {
	build := func(data []byte) []byte { return data }
	if member == "" {
		f.Add(files[changed])
	} else {
		members, at := membersOf(f, files[changed], member)
		f.Add([]byte(members[at]))
		build = func(data []byte) []byte {
			members := slices.Clone(members)
			members[at] = string(data)
			return modeltest.Zip(zip.Store, members...)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		files := maps.Clone(files)
		files[changed] = build(data)
		c, err := readIn(files, named)
		if err == nil {
			modeltest.Exercise(t, c)
		} else if says(err, "internal error") { // a panic on another goroutine
			t.Fatal(err)
		}
	})
}

func FuzzDCPIndex(f *testing.F) { fuzzIn(f, filesOf(f, "dcp"), dcpIndex, dcpIndex, "") }

func FuzzDCPPieces(f *testing.F) {
	fuzzIn(f, filesOf(f, "dcp-safetensors"), dcpIndex, "__1_0.distcp", "")
}

func FuzzDCPSafetensors(f *testing.F) { fuzzIn(f, filesOf(f, "dcp-hf"), hfFile(0), hfFile(0), "") }

func FuzzDTensors(f *testing.F) {
	fuzzIn(f, filesOf(f, "dtensors"), rankFile(0), rankFile(0), "/data.pkl")
}

func FuzzShardedTensors(f *testing.F) {
	fuzzIn(f, filesOf(f, "sharded"), rankFile(0), rankFile(0), "/data.pkl")
}

func FuzzZeroOptimizer(f *testing.F) {
	fuzzIn(f, filesOf(f, "zero2"), zeroFile(0), zeroFile(0), "/data.pkl")
}

func FuzzZeroModel(f *testing.F) {
	fuzzIn(f, filesOf(f, "zero3"), zeroFile(0), "zero_pp_rank_0_"+zeroModel, "/data.pkl")
}
