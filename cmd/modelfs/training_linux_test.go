package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"modelfs/internal/fakehub"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// copyOfTraining copies a folder of formats/pytorch/testdata to a path.
func copyOfTraining(t *testing.T, name, to string) string {
	t.Helper()
	noErrors(t, os.CopyFS(to, os.DirFS(mt.ModuleRoot(t)+"/formats/pytorch/testdata/"+name)))
	return to
}

func TestATrainingFolderIsTheModel(t *testing.T) {
	root := t.TempDir()
	tensors := map[string]string{"dcp": "rows", "dcp-hf": "rows", "dtensors": "rows", "zero3": "mix.bias"}
	for name := range tensors {
		copyOfTraining(t, name, root+"/"+name)
	}
	side := mt.ReadFile(t, root+"/dtensors/model_world_size_4_rank_0.pt")
	mt.WriteFile(t, root+"/dtensors/extra_state_world_size_1_rank_0.pt", mt.ReadFile(t, bareFile(t)))
	all := mounttest.Start(t, root)
	for name, tensor := range tensors {
		folder, packed := root+"/"+name, t.TempDir()+"/m.safetensors"
		mounttest.Output(t, "pack", folder, packed)
		mounttest.Output(t, "verify", folder)
		mounttest.Output(t, "diff", folder, packed, "*")
		want, m := mounttest.Output(t, "cat", packed, tensor+".f32"), mounttest.Start(t, folder)
		for _, path := range []string{m.Path(tensor + ".f32"), all.Path(name + "/" + tensor + ".f32")} {
			if string(mt.ReadFile(t, path)) != want {
				t.Errorf("%s differs from the packed model's", path)
			}
		}
		mounttest.Output(t, "diff", m.Dir, packed, "*")
	}
	mt.WriteFile(t, root+"/dtensors/extra_state_world_size_1_rank_0.pt", side[:100])
	for _, folder := range []string{root, root + "/dtensors"} {
		result := mounttest.Run(t, "verify", folder)
		if result.Status != 1 || !strings.Contains(result.Stdout, "extra_state") {
			t.Errorf("verify of %s overlooks the damaged side state: %+v", folder, result)
		}
	}
	mounttest.Output(t, "verify", root+"/dtensors", "--rename", "rows=w") // an edit is one of the weights
}

func bareFile(t *testing.T) string {
	t.Helper()
	return mt.ModuleRoot(t) + "/formats/pytorch/testdata/bare.pt"
}

func TestShardsThatDoNotCountTheirRanks(t *testing.T) {
	folder, config := copyOfTraining(t, "dcp-hf", t.TempDir()), t.TempDir()+"/config.json"
	want := mounttest.Output(t, "hash", folder)
	noErrors(t, os.Rename(folder+"/config.json", config))
	wantRefusal(t, mounttest.Run(t, "hash", folder), "--ranks 4")
	wantRefusal(t, mounttest.Run(t, "hash", folder, "--ranks", "5"), "shard-00005")
	for _, flag := range []string{"--ranks=4", "--config=" + config} {
		for _, args := range [][]string{{"hash", folder, flag}, {"hash", mounttest.Start(t, flag, folder).Dir}} {
			if got := mounttest.Output(t, args...); got != want {
				t.Errorf("%q: got %s, want %s", args, got, want)
			}
		}
	}
}

func TestCopiedDirectoriesWithTheNamesOfRanksAllShow(t *testing.T) {
	m, copied := mounttest.Start(t, "--one-shard", copyOfTraining(t, "sharded", t.TempDir())), t.TempDir()
	noErrors(t, os.CopyFS(copied, os.DirFS(m.Dir)))
	if names := mounttest.Output(t, "ls", copied); strings.Count(names, "_rank_") != 4 {
		t.Errorf("ls gives %s", names)
	}
}

func TestOtherModelsBesideATrainingCheckpointStayVisible(t *testing.T) {
	folder := copyOfTraining(t, "dcp", t.TempDir())
	mounttest.Output(t, "pack", folder, folder+"/m.safetensors")
	names := mounttest.Output(t, "ls", folder)
	has := func(text string) bool { return strings.Contains(names, text) }
	if !has(".metadata") || !has("m.safetensors") || has("distcp") {
		t.Errorf("ls gives %s", names)
	}
	wantRefusal(t, mounttest.Run(t, "hash", folder), "2 models")
}

func TestLatestChoosesAmongSteps(t *testing.T) {
	run := copyOfTraining(t, "zero3", t.TempDir())
	copyOfTraining(t, "zero2/global_step1", run+"/global_step0")
	want := mounttest.Output(t, "hash", run+"/global_step1")
	got := mounttest.Run(t, "hash", run)
	if got.Stdout != want || !strings.Contains(got.Stderr, "using global_step1") {
		t.Errorf("got %+v, want %s", got, want)
	}
	if _, err := os.Stat(mounttest.Start(t, run).Path("global_step0/mix.bias.f32")); err != nil {
		t.Error(err)
	}
}

func TestAConfigThatLiesElsewhere(t *testing.T) {
	const config = `{"model_type": "elsewhere"}`
	knowsConfig := func(args ...string) bool {
		return strings.Contains(mounttest.Output(t, append([]string{"info"}, args...)...), "elsewhere")
	}
	folder, other := copyOfTraining(t, "dtensors", t.TempDir()), t.TempDir()
	mt.WriteFile(t, other+"/config.json", []byte(config))
	renamed := mt.WriteFile(t, t.TempDir()+"/8b.json", []byte(config))
	if knowsConfig(folder) || !knowsConfig(folder, "--config", other) || !knowsConfig(folder, "--config", renamed) {
		t.Error("--config is not what decides")
	}
	if !knowsConfig(mounttest.Start(t, "--config", other, folder).Dir) {
		t.Error("a mount forgets its --config")
	}
	wantRefusal(t, mounttest.Run(t, "info", folder, "--config", t.TempDir()), "config.json")

	run := copyOfTraining(t, "zero2", t.TempDir())
	mt.WriteFile(t, run+"/config.json", []byte(config))
	mt.WriteFile(t, folder+"/huggingface/config.json", []byte(config))
	if !knowsConfig(folder) || !knowsConfig(run) || !knowsConfig(run+"/global_step1") {
		t.Error("the trainer's own config.json is not found")
	}
}

func TestATrainingCheckpointOnTheHub(t *testing.T) {
	hub := fakehub.ForTest(t)
	for i, name := range []string{"dcp", "dcp-hf", "dtensors", "zero3", "zero2/global_step1"} {
		id := fmt.Sprint("runs/", i)
		folder := copyOfTraining(t, name, t.TempDir())
		_, err := hub.Add(id, "main", folder, fakehub.Public)
		noErrors(t, err)
		if got, want := mounttest.Output(t, "hash", "hf://"+id), mounttest.Output(t, "hash", folder); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestManyRanksHoldFewFiles(t *testing.T) {
	const ranks = 481
	folder, file := t.TempDir(), bareFile(t)
	for rank := range ranks {
		mt.WriteFile(t, fmt.Sprintf("%s/model_world_size_%d_rank_%d.pt", folder, ranks, rank), mt.ReadFile(t, file))
	}
	m := mounttest.Start(t, folder)
	mounttest.Output(t, "diff", m.Dir, file)
	if held := m.Holds(folder); held > 8 {
		t.Errorf("the daemon holds %d of the files", held)
	}
}
