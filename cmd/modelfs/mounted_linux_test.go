package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"modelfs/formats/catalog"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
	"modelfs/internal/recheck"
)

// These tests give a running mount to the commands, which must take it for its source.

const awqCheckpoint = "../../formats/transform/grouped/testdata/awq"

// answer returns what a command says of a path, with that path's own name taken out.
func answer(t *testing.T, command, path string, flags ...string) string {
	t.Helper()
	before, after, _ := strings.Cut(command, "PATH")
	args := slices.Concat(strings.Fields(before), []string{path}, strings.Fields(after), flags)
	result := mounttest.Run(t, args...)
	return fmt.Sprint("status ", result.Status, "\n", strings.ReplaceAll(result.Stdout, path, "PATH"))
}

// wantSameAnswers requires commands to succeed on a source, and to say the same of a mounted path.
func wantSameAnswers(t *testing.T, commands []string, mounted, source string, sourceFlags ...string) {
	t.Helper()
	for _, command := range commands {
		got, want := answer(t, command, mounted), answer(t, command, source, sourceFlags...)
		if got != want || !strings.HasPrefix(want, "status 0") {
			t.Errorf("%s\non %s: %.600s\non %s: %.600s", command, mounted, got, source, want)
		}
	}
}

var (
	modelCommands = []string{
		"ls --json PATH", "info --json PATH", "hash PATH", "stats --json PATH", "verify PATH", "cat PATH metadata.json",
	}
	folderCommands = []string{"ls --json PATH", "verify PATH"}
)

func packedBytes(t *testing.T, name string, args ...string) []byte {
	t.Helper()
	out := t.TempDir() + "/" + name
	result := mounttest.Run(t, slices.Concat([]string{"pack"}, args, []string{out})...)
	if result.Status != 0 {
		t.Fatalf("pack %q: %s", args, result.Stderr)
	}
	return mt.ReadFile(t, out)
}

func wantSamePack(t *testing.T, name string, mounted, source []string) {
	t.Helper()
	got, want := packedBytes(t, name, mounted...), packedBytes(t, name, source...)
	if !bytes.Equal(got, want) {
		t.Errorf("pack %q gives %d bytes, and pack %q %d other ones", mounted, len(got), source, len(want))
	}
}

// quantized returns a model whose Q8_0 tensor would not survive as F32.
func quantized(t *testing.T, path string, version int) string {
	return mt.WriteFile(t, path, stampedModel(version))
}

func TestAMountedModelIsItsSource(t *testing.T) {
	source := quantized(t, t.TempDir()+"/not \xff UTF-8.gguf", 1)
	m := mounttest.Start(t, "--view", "f16", source)
	link := t.TempDir() + "/link"
	noErrors(t, os.Symlink(m.Dir, link))
	wantSameAnswers(t, []string{"hash PATH"}, link, source)
	wantSameAnswers(t, modelCommands, m.Dir, source)
	wantSamePack(t, "out.gguf", []string{m.Dir}, []string{source})
	mounttest.Output(t, "diff", m.Dir, source)
	runShell(t, `umask 022; "$1" pack "$2" "$4/a.gguf"; "$1" pack "$3" "$4/b.gguf"
		test "$(stat -c %a "$4/a.gguf")" = "$(stat -c %a "$4/b.gguf")"`, mounttest.Binary, m.Dir, source, t.TempDir())

	other := quantized(t, t.TempDir()+"/other.gguf", 2)
	wantSamePack(t, "out.gguf",
		[]string{other, "--take", "blocks=" + m.Dir},
		[]string{other, "--take", "blocks=" + source})
	wantRefusal(t, mounttest.Run(t, "pack", "--force", m.Dir, source), "one of the sources")

	noErrors(t, replaceFile(source, stampedModel(2)))
	wantSameAnswers(t, []string{"hash PATH"}, m.Dir, other)
}

func TestAMountKeepsItsEdits(t *testing.T) {
	folder := t.TempDir()
	source, donor := quantized(t, folder+"/one/m.gguf", 1), quantized(t, folder+"/donor.gguf", 2)
	template := mt.WriteFile(t, folder+"/template", []byte("as mounted"))
	edits := []string{"--take", "blocks=" + donor, "--drop", "plain", "--set", "tokenizer.chat_template=@" + template}
	edited := mt.WriteFile(t, folder+"/edited.gguf", packedBytes(t, "out.gguf", append(edits, source)...))
	m := mounttest.Start(t, append(edits, folder+"/one")...)
	mt.WriteFile(t, template, []byte("changed later"))

	wantSameAnswers(t, []string{"hash PATH", "cat PATH metadata.json"}, m.Dir, edited)
	more := []string{"--set", "general.name=later"}
	wantSamePack(t, "out.gguf", append(more, m.Dir), append(more, edited))
}

func TestAMountKeepsItsGrouping(t *testing.T) {
	file := awqCheckpoint + "/model.safetensors"
	grouped := mounttest.Start(t, file)
	wantSameAnswers(t, modelCommands, grouped.Dir, file)
	wantSameAnswers(t, []string{"hash --stored PATH"}, grouped.Dir, file)
	wantSamePack(t, "out.safetensors", []string{grouped.Dir}, []string{file})

	stored := mounttest.Start(t, "--stored", awqCheckpoint)
	wantSameAnswers(t, []string{"hash PATH"}, stored.Dir, awqCheckpoint, "--stored")
	wantSameAnswers(t, []string{"hash --stored PATH"}, stored.Path("model.safetensors"), file)
	wantSameAnswers(t, []string{"hash PATH"}, mounttest.Start(t, "--view", "raw", file).Dir, file, "--stored")
}

func projectorModel() []byte {
	return mt.GGUF{Keys: []mt.Key{{Name: "general.type", Value: "mmproj"}}}.Bytes()
}

func TestAMountedFolderIsItsSource(t *testing.T) {
	root := t.TempDir()
	quantized(t, root+"/top.gguf", 1)
	quantized(t, root+"/sub/a.gguf", 2)
	quantized(t, root+"/sub/deep/b.gguf", 3)
	mt.WriteFile(t, root+"/sub/mmproj.gguf", projectorModel())
	noErrors(t, os.CopyFS(root+"/awq", os.DirFS(awqCheckpoint)))
	quantized(t, root+"/awq/beside.gguf", 4)
	unmounted := answer(t, "ls --json PATH", root)
	m := mounttest.StartAt(t, root+"/mnt", root)

	if got := answer(t, "ls --json PATH", root); got != unmounted {
		t.Errorf("a folder lists the mount inside it: %s", got)
	}
	for _, folder := range []string{"", "/sub", "/sub/deep"} {
		wantSameAnswers(t, folderCommands, m.Dir+folder, root+folder)
		mounttest.Output(t, "diff", m.Dir+folder, root+folder)
	}
	for _, model := range []string{"/sub/a.gguf", "/sub/deep", "/awq"} {
		wantSameAnswers(t, modelCommands, m.Dir+model, root+model)
	}
	wantSameAnswers(t, []string{"cat PATH sub/a.gguf/blocks.raw"}, m.Dir, root)
	wantSameAnswers(t, []string{"info --json PATH"}, m.Path("sub/a.gguf/mmproj"), root+"/sub/mmproj.gguf")
	wantRefusal(t, mounttest.Run(t, "hash", m.Path("sub")), "a.gguf, deep/b.gguf")
}

func TestAMountOfSeveralSources(t *testing.T) {
	root := t.TempDir()
	sources := []string{
		quantized(t, root+"/q4/m.gguf", 1),
		quantized(t, root+"/q8/m.gguf", 2),
		mt.WriteFile(t, root+"/mmproj.gguf", projectorModel()),
	}
	m := mounttest.Start(t, sources...)
	wantSameAnswers(t, []string{"ls --json PATH"}, m.Dir, sources[0], sources[1:]...)
	wantSameAnswers(t, []string{"hash PATH"}, m.Path("q8"), sources[1])
	if listed := mounttest.Output(t, "ls", m.Path("q8")); !strings.Contains(listed, "\nm.gguf ") {
		t.Errorf("want a path below the folder that was named:\n%s", listed)
	}
	noErrors(t, os.Remove(sources[0]))
	wantSameAnswers(t, []string{"hash PATH"}, m.Path("q8/m.gguf"), sources[1])
}

func TestAMountedOllamaStore(t *testing.T) {
	store := t.TempDir()
	digest := func(digit string) string { return strings.Repeat(digit, 64) }
	weights := quantized(t, store+"/blobs/sha256-"+digest("a"), 1)
	projector := quantized(t, store+"/blobs/sha256-"+digest("b"), 2)
	mt.WriteFile(t, store+"/manifests/registry.ollama.ai/someone/llava/7b", fmt.Appendf(nil, `{"layers": [
		{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:%s"},
		{"mediaType": "application/vnd.ollama.image.projector", "digest": "sha256:%s"}]}`, digest("a"), digest("b")))
	m := mounttest.Start(t, store)
	wantSameAnswers(t, folderCommands, m.Dir, store)
	for _, mounted := range []string{
		m.Path("someone/llava:7b"),
		m.Path("someone"),
		mounttest.Start(t, "--set", "general.name=x", store).Dir,
	} {
		wantSamePack(t, "out.gguf",
			[]string{mounted, "--set", "general.name=x"},
			[]string{weights, "--set", "general.name=x"})
	}
	again := mounttest.Start(t, m.Path("someone/llava:7b"))
	for _, mounted := range []string{m.Path("someone/llava:7b/mmproj"), again.Path("mmproj")} {
		wantSameAnswers(t, []string{"hash PATH"}, mounted, projector)
	}
}

func TestAMountedDamagedModelIsDamaged(t *testing.T) {
	root := t.TempDir()
	source := mt.WriteFile(t, root+"/cut.gguf", stampedModel(1)[:1000])
	m := mounttest.Start(t, root)
	for _, path := range []string{m.Dir, m.Path("cut.gguf")} {
		result := mounttest.Run(t, "verify", path)
		if result.Status != 1 || !strings.Contains(result.Stdout, "truncated") {
			t.Errorf("verify %s: %+v", path, result)
		}
	}
	if got, want := mounttest.Run(t, "hash", m.Path("cut.gguf")), mounttest.Run(t, "hash", source); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestViewsAndCopiesOfAMountStandForThemselves(t *testing.T) {
	m := mounttest.Start(t, tinyLlama)
	format := func(path string) string {
		head, _, _ := strings.Cut(mounttest.Run(t, "info", path).Stdout, "\n")
		return strings.Join(strings.Fields(head), " ")
	}
	if got := format(m.Path("hf")); !strings.HasPrefix(got, "format safetensors") {
		t.Errorf("hf/ has %q", got)
	}
	wantSameAnswers(t, []string{"hash PATH"}, m.Path("model.gguf"), tinyLlama)

	grouped := mounttest.Start(t, awqCheckpoint+"/model.safetensors")
	copied := t.TempDir()
	runShell(t, `parts=$1/$("$3" ls "$1" | awk '/AWQ/ && !found++ {print $1}').parts
		cp -r "$1" "$2/model"; cp -r "$parts" "$2/parts"
		live=$("$3" hash "$parts"); copy=$("$3" hash "$2/parts"); test "$live" = "$copy"`,
		grouped.Dir, copied, mounttest.Binary)
	plain := answer(t, "hash PATH", copied+"/model")
	if _, err := os.Stat(copied + "/model/" + catalog.OriginName); err == nil {
		t.Error("cp -r copies the origin")
	}
	mt.WriteFile(t, copied+"/model/"+catalog.OriginName, mt.ReadFile(t, m.Path(catalog.OriginName)))
	if got := answer(t, "hash PATH", copied+"/model"); got != plain || !strings.HasPrefix(got, "status 0") {
		t.Errorf("an origin outside a mount was followed: %s", got)
	}
}

func TestAMountOfAMount(t *testing.T) {
	source := quantized(t, t.TempDir()+"/m.gguf", 1)
	first := mounttest.Start(t, "--drop", "plain", source)
	second := mounttest.Start(t, "--set", "general.name=second", first.Dir)
	second.ExpectLog("the mount that was there is gone|made after it")
	want := packedBytes(t, "out.gguf", "--drop", "plain", "--set", "general.name=second", source)
	if !bytes.Equal(mt.ReadFile(t, second.Path("model.gguf")), want) {
		t.Error("the second mount shows another model")
	}
	if !bytes.Equal(packedBytes(t, "out.gguf", second.Dir), want) {
		t.Error("the second mount packs as another model")
	}
	both := mounttest.Start(t, first.Dir, source)
	if !listsNames(both.Path("mnt"), "blocks.f32 metadata.json")() {
		t.Error("beside its own source, the first mount has lost its edit")
	}
	if !listsNames(both.Path("m.gguf"), "blocks.f32 metadata.json plain.f32")() {
		t.Error("beside its mount, the source has an edit")
	}

	mounttest.Output(t, "umount", "--lazy", first.Dir)
	mounttest.Eventually(t, "the second mount says that its source is gone",
		listsNames(second.Dir, "error.txt metadata.json"))
	wantRefusal(t, mounttest.Run(t, "hash", second.Dir), first.Dir)
	mounttest.StartAt(t, first.Dir, "--drop", "blocks", source)
	time.Sleep(2 * recheck.Limit)
	if !listsNames(second.Dir, "error.txt metadata.json")() {
		t.Error("the second mount takes a new first mount for the old one")
	}
}

func TestTakingFromAMountFollowsItsEdits(t *testing.T) {
	folder := t.TempDir()
	source, donor := quantized(t, folder+"/1.gguf", 1), quantized(t, folder+"/2.gguf", 2)
	first := mounttest.Start(t, "--take", "plain="+donor, source)
	second := mounttest.Start(t, "--io", "cache", "--take", "*="+first.Dir, source)
	if !showsVersion(second.Path("plain.f32"), 2)() {
		t.Fatal("the tensor was not taken")
	}
	mounttest.Output(t, "umount", "--lazy", first.Dir)
	mounttest.Eventually(t, "the donor is missed", listsNames(second.Dir, "error.txt metadata.json"))
}

// abortIfStuck frees daemons that ask each other without end.
func abortIfStuck(t *testing.T, points ...string) {
	abort := func() {
		for _, point := range points {
			_ = unix.Unmount(point, unix.MNT_FORCE|unix.MNT_DETACH)
		}
	}
	watchdog := time.AfterFunc(time.Minute, abort)
	t.Cleanup(func() { watchdog.Stop() })
}

func TestAChangedLinkCannotLeadMountsInACircle(t *testing.T) {
	folder := t.TempDir()
	source, link := quantized(t, folder+"/m.gguf", 1), folder+"/link.gguf"
	relink := func(target string) { noErrors(t, os.Symlink(target, link+".new"), os.Rename(link+".new", link)) }
	relink(source)
	first := mounttest.Start(t, "--set", "general.name=first", link)
	byFile := mounttest.Start(t, first.Path("model.gguf"))
	byOrigin := mounttest.Start(t, "--take", "*="+first.Dir, "--set", "general.name=second", source)
	abortIfStuck(t, first.Dir, byFile.Dir, byOrigin.Dir)
	first.ExpectLog("made after it")
	byFile.ExpectLog("input/output error|changed while")
	for target, cause := range map[string]string{
		byFile.Path("model.gguf"): "input/output error",
		byOrigin.Dir:              "too many mounts lead one to another",
	} {
		relink(target)
		mounttest.Eventually(t, "the first mount refuses to follow", func() bool {
			why, _ := os.ReadFile(first.Path("error.txt"))
			return strings.Contains(string(why), "made after it")
		})
		mounttest.Eventually(t, "its reader says so", listsNames(byFile.Dir, "error.txt metadata.json"))
		wantRefusal(t, mounttest.Run(t, "hash", first.Dir), cause)
		relink(source)
		mounttest.Eventually(t, "all is well again", showsVersion(byFile.Path("plain.f32"), 1))
	}
}

func TestAMountOnTheSourceOfItsSourceFails(t *testing.T) {
	empty := t.TempDir()
	first := mounttest.Start(t, empty)
	abortIfStuck(t, first.Dir, empty)
	second := mounttest.StartAt(t, empty, first.Dir)
	for _, m := range []*mounttest.Mount{first, second} {
		m.ExpectLog("leads back into the mount")
		mounttest.Eventually(t, "a listing fails", func() bool {
			_, err := os.ReadDir(m.Dir)
			return errors.Is(err, unix.EIO)
		})
	}
}

func TestAMountOfOneShard(t *testing.T) {
	const shard = "../../formats/gguf/testdata/split-00002-of-00003.gguf"
	m := mounttest.Start(t, "--one-shard", shard)
	wantSameAnswers(t, []string{"hash PATH"}, m.Dir, shard, "--one-shard")
	wantSameAnswers(t, []string{"hash PATH"}, mounttest.Start(t, shard).Dir, shard)
}

func TestAMountOfADescriptorIsNotTakenForOurOwn(t *testing.T) {
	mounttest.RequireFUSE(t)
	folder := t.TempDir()
	said := runShell(t, `"$1" mount /dev/fd/7 "$2" 7<"$3"; trap '"$1" umount --lazy "$2"' EXIT
		"$1" hash "$2" 7<"$4" 2>&1 || echo status $?`,
		mounttest.Binary, folder+"/mnt", quantized(t, folder+"/1.gguf", 1), quantized(t, folder+"/2.gguf", 2))
	wantTexts(t, said, "only its daemon can open /dev/fd/7", "status 2")
}

func wantTexts(t *testing.T, said string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(said, text) {
			t.Errorf("%q is not in %q", text, said)
		}
	}
}

func TestAMountSeenFromAnotherNamespace(t *testing.T) {
	folder := publicFolder(t)
	source, other := quantized(t, folder+"/1.gguf", 1), quantized(t, folder+"/2.gguf", 2)
	m := mounttest.Start(t, source)
	said := runShell(t, `unshare -m bash -c 'mount --bind "$3" "$2"; "$0" hash "$1" 2>&1 || echo status $?
		"$0" hash "$1/model.gguf"' "$@"`, mounttest.Binary, m.Dir, source, other)
	digest, _, _ := strings.Cut(mounttest.Output(t, "hash", source), " ")
	wantTexts(t, said, "another mount namespace", "model.gguf", "status 2", digest)
}

func TestRootsMountServesOthersWhatTheyMayRead(t *testing.T) {
	folder := publicFolder(t)
	public := quantized(t, folder+"/models/public.gguf", 1)
	private := quantized(t, folder+"/models/private.gguf", 2)
	noErrors(t, os.Chmod(private, 0o600))
	secret := mt.WriteFile(t, folder+"/secret", []byte("a secret"))
	noErrors(t, os.Chmod(secret, 0o600))
	mounttest.StartAt(t, folder+"/all", "--allow-other", folder+"/models")
	mounttest.StartAt(t, folder+"/edited", "--allow-other", "--set", "tokenizer.chat_template=@"+secret, public)
	mounttest.StartAt(t, folder+"/taken", "--allow-other", "--take", "plain="+private, public)
	runShell(t, asUser+`cd "$1"
		diff <(as 1001 1001 "$2" hash all/public.gguf) <("$2" hash all/public.gguf)
		for hidden in all/private.gguf edited taken; do
			test -s $hidden/$3
			if as 1001 1001 cat $hidden/$3 || as 1001 1001 "$2" info $hidden; then exit 1; fi
		done`, folder, mounttest.Binary, catalog.OriginName)
}

func TestAnotherUsersMountIsNotFollowed(t *testing.T) {
	requirePrograms(t, "fusermount3")
	said := inNamespace(t, `
		mknod -m 666 /dev/fuse c 10 229; user="$(id -u nobody) $(id -g nobody)"
		echo user_allow_other >fuse.conf; mount --bind fuse.conf /etc/fuse.conf
		install -d -o nobody home; export XDG_STATE_HOME=$PWD/home
		as $user $modelfs mount --allow-other m.gguf home/mnt
		trap 'umount -l home/mnt' EXIT
		diff <(as $user $modelfs ls home/mnt) <($modelfs ls m.gguf)
		$modelfs ls home/mnt/hf >/dev/null
		$modelfs ls home/mnt 2>&1 || echo status $?`)
	wantTexts(t, said, "belongs to another user", "m.gguf", "status 2")
}
