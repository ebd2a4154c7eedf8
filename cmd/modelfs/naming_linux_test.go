package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

const shardFixtures = "../../formats/internal/shards/testdata/"

// copyShards copies the three shards of a checkpoint, without its index, and returns their paths.
func copyShards(t *testing.T) (paths []string) {
	folder := t.TempDir()
	fixtures, _ := filepath.Glob(shardFixtures + "*.safetensors")
	for _, fixture := range fixtures {
		paths = append(paths, mt.WriteFile(t, filepath.Join(folder, filepath.Base(fixture)), mt.ReadFile(t, fixture)))
	}
	return paths
}

func TestAShardPacksTheWholeModel(t *testing.T) {
	shards := copyShards(t)
	out := t.TempDir() + "/out.safetensors"
	mounttest.Output(t, "pack", shards[0], out)
	want := mounttest.Output(t, "hash", shardFixtures+"model.safetensors.index.json")
	if got := mounttest.Output(t, "hash", out); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	noErrors(t, os.Remove(shards[2]))
	wantRefusal(t, mounttest.Run(t, "hash", shards[0]), filepath.Base(shards[2])+" is missing")
	if alone := mounttest.Output(t, "ls", "--one-shard", shards[0]); strings.Count(alone, "layers.") != 2 {
		t.Errorf("one shard alone has:\n%s", alone)
	}
}

func TestUnfinishedExternalDataIsRefused(t *testing.T) {
	folder := t.TempDir()
	noErrors(t, os.CopyFS(folder, os.DirFS("../../formats/onnx/testdata/external")))
	mounttest.Output(t, "hash", folder+"/model.onnx")
	mt.WriteFile(t, folder+"/weights/data.aria2", nil)
	wantRefusal(t, mounttest.Run(t, "hash", folder+"/model.onnx"), "the download is unfinished")
}

func TestAMountedModelIsWholeOnceItsMarkerGoes(t *testing.T) {
	shards := copyShards(t)
	marker := mt.WriteFile(t, shards[1]+".aria2", nil)
	model := mounttest.Start(t, filepath.Dir(marker)).Path(filepath.Base(shards[0]))
	if cause := string(mt.ReadFile(t, model+"/error.txt")); !strings.Contains(cause, filepath.Base(marker)) {
		t.Errorf("error.txt says %s", cause)
	}
	noErrors(t, os.Remove(marker))
	mounttest.Eventually(t, "the model is whole", func() bool {
		_, err := os.Stat(model + "/layers.4.weight.f32")
		return err == nil
	})
}

func TestLsDoesNotPassOverWhatItCannotRead(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"closed/m.gguf", "closed.gguf", "open.gguf"} {
		mt.WriteFile(t, root+"/"+name, mt.GGUF{}.Bytes())
	}
	outside := t.TempDir()
	noErrors(t, os.Mkdir(outside+"/models", 0o700), os.Symlink(outside+"/models", root+"/link"))
	for name, closed := range map[string]string{
		"closed": root + "/closed", "closed.gguf": root + "/closed.gguf", "link": outside,
	} {
		noErrors(t, os.Chmod(closed, 0))
		command := []string{mounttest.Binary, "ls", root}
		if os.Geteuid() == 0 { // root must give up reading everything
			command = append([]string{"setpriv", "--bounding-set=-dac_override,-dac_read_search"}, command...)
		}
		result := mounttest.RunProgram(t, command[0], command[1:]...)
		if result.Status != 2 || !strings.Contains(result.Stderr, name+": permission denied") ||
			!strings.Contains(result.Stdout, "open.gguf") || strings.Contains(result.Stdout, "damaged") {
			t.Errorf("%s: got %+v", name, result)
		}
		noErrors(t, os.Chmod(closed, 0o700))
	}
}
