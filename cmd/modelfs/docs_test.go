package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/codec"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// recipesModel counts up in each tensor. nudge is added to the last value of expert 2.
func recipesModel(name string, nudge float32) []byte {
	values := make([]float32, 24)
	for i := range values {
		values[i] = float32(i)
	}
	values[17] += nudge
	return mt.GGUF{Keys: []mt.Key{{Name: "general.name", Value: name}}, Tensors: []mt.GGUFTensor{
		{Name: "token_embd.weight", Shape: []uint64{3, 4}, Data: codec.Bytes(values[:12])},
		{Name: "blk.0.attn_norm.weight", Shape: []uint64{4}, Data: codec.Bytes(values[:4])},
		{Name: "blk.0.ffn_up_exps.weight", Shape: []uint64{4, 2, 3}, Data: codec.Bytes(values)},
	}}.Bytes()
}

// docPages returns the text of each page of the manual, by path.
func docPages(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"../../README.md", "../../docs/*.md", "../../docs/*/*.md"} {
		paths, _ := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Fatalf("no page matches %s", pattern)
		}
		for _, path := range paths {
			pages[path] = string(mt.ReadFile(t, path))
		}
	}
	return pages
}

// TestTranscripts replays the console blocks of each page as one shell, which must print the same.
func TestTranscripts(t *testing.T) {
	t.Setenv("PATH", filepath.Dir(mounttest.Binary)+":"+os.Getenv("PATH"))
	t.Setenv("LC_ALL", "C")
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	for path, page := range docPages(t) {
		var transcript strings.Builder
		for _, block := range regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(page, -1) {
			transcript.WriteString(block[1])
		}
		if transcript.Len() > 0 {
			t.Run(filepath.Base(path), func(t *testing.T) { replayTranscript(t, transcript.String()) })
		}
	}
}

func replayTranscript(t *testing.T, want string) {
	mounttest.RequireFUSE(t)
	requirePrograms(t, "jq", "git", "awk")
	if strings.Contains(want, "python3") {
		mounttest.Require(t, exec.Command("python3", "-c", "import numpy").Run() == nil, "python3 with NumPy")
	}
	folder := t.TempDir()
	mt.WriteFile(t, folder+"/model.gguf", mt.ReadFile(t, tinyLlama))
	mt.WriteFile(t, folder+"/base.gguf", recipesModel("base", 0))
	mt.WriteFile(t, folder+"/tuned.gguf", recipesModel("tuned", 0.5))
	for blob, name := range map[string]string{"model": "library/tiny/1b", "tuned": "someone/tuned/latest"} {
		layer := `{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:` + blob + `"}`
		mt.WriteFile(t, folder+"/ollama/manifests/registry.ollama.ai/"+name, []byte(`{"layers": [`+layer+`]}`))
		mt.WriteFile(t, folder+"/ollama/blobs/sha256-"+blob, mt.ReadFile(t, folder+"/"+blob+".gguf"))
	}
	t.Cleanup(func() { // in case a command fails before the page unmounts
		mounttest.Run(t, "umount", "--lazy", folder+"/m", folder+"/base", folder+"/tuned")
	})
	var commands []string
	for line := range strings.Lines(want) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			commands = append(commands, command)
		}
	}
	const replay = `cd "$0"; for command; do printf '$ %s' "$command"; eval "$command" 2>&1; done`
	got := mounttest.RunProgram(t, "bash", append([]string{"-c", replay, folder}, commands...)...).Stdout
	if got != want {
		t.Errorf("the shell printed\n%s\nbut the page has\n%s", got, want)
	}
}

// TestDocumentedFlagsExist covers the commands that need a real model, which cannot be replayed.
func TestDocumentedFlagsExist(t *testing.T) {
	root, texts := newRootCommand(), docPages(t)
	for _, command := range root.Commands() {
		texts[command.Name()+" --help"] = command.Example
	}
	for where, text := range texts {
		for _, use := range regexp.MustCompile("\\bmodelfs ([a-z]+) ([^|&;`\n]*)").FindAllStringSubmatch(text, -1) {
			command, _, _ := root.Find(use[1:2])
			command.InitDefaultHelpFlag()
			for _, flag := range regexp.MustCompile(`--([a-z-]+)`).FindAllStringSubmatch(use[2], -1) {
				if command.Flags().Lookup(flag[1]) == nil {
					t.Errorf("%s: modelfs %s has no flag %s", where, use[1], flag[0])
				}
			}
		}
	}
}

// anchorsOf returns the names by which a page's headings are linked.
func anchorsOf(page string) (anchors []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := docPages(t)
	pages["../../CHANGELOG.md"] = string(mt.ReadFile(t, "../../CHANGELOG.md"))
	for path, page := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(page, -1) {
			target, anchor := filepath.Join(filepath.Dir(path), cmp.Or(link[1], filepath.Base(path))), link[2]
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if anchor != "" && !slices.Contains(anchorsOf(pages[target]), anchor) {
				t.Errorf("%s: %s has no heading %s", path, target, anchor)
			}
		}
	}
}
