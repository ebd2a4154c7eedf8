package main

import (
	"os"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// asUser defines the shell function "as UID GID COMMAND...".
const asUser = `as() { setpriv --reuid "$1" --regid "$2" --clear-groups "${@:3}"; }; `

// publicFolder returns a folder that other users can reach, for a test that needs root.
func publicFolder(t *testing.T) string {
	t.Helper()
	mounttest.Require(t, os.Geteuid() == 0, "root, to act as other users")
	requirePrograms(t, "setpriv", "unshare")
	folder := t.TempDir()
	noErrors(t, os.Chmod(folder, 0o755), os.Chmod(folder+"/..", 0o755))
	return folder
}

func TestAllowOtherAdmitsWhomTheSourceAdmits(t *testing.T) {
	folder := publicFolder(t)
	requirePrograms(t, "setfacl")
	for name := range strings.FieldsSeq("public private alices staffs listed closed/inner hidden/target later") {
		mt.WriteFile(t, folder+"/models/"+name, mt.GGUF{}.Bytes())
	}
	runShell(t, `cp ../../formats/gguf/testdata/split-0* "$1"; cd "$1"
		chmod 600 private alices split-00002*; chown 1001 alices; chmod 640 staffs; chgrp 2000 staffs
		chown 1001 listed; setfacl -m u:1002:- listed
		chmod 700 closed hidden; ln -s hidden/target linked`, folder+"/models")
	shared := mounttest.StartAt(t, folder+"/shared", "--allow-other", folder+"/models")
	private := mounttest.StartAt(t, folder+"/private", folder+"/models")
	readableBy := func(m *mounttest.Mount, uid, gid string) string {
		return strings.Join(strings.Fields(runShell(t, asUser+`
			for model in public private alices staffs listed closed/inner linked split-00001-of-00003.gguf later; do
				cat "$1/$model/metadata.json" >/dev/null # what root has cached must not help
				if as $2 $3 cat "$1/$model/metadata.json" &>/dev/null || as $2 $3 ls "$1/$model" &>/dev/null
				then echo $model; fi
			done`, m.Dir, uid, gid)), " ")
	}
	for _, c := range [][2]string{
		{readableBy(shared, "1001", "1001"), "public alices later"},
		{readableBy(shared, "1002", "2000"), "public staffs later"},
		{readableBy(private, "1001", "1001"), ""},
	} {
		if c[0] != c[1] {
			t.Errorf("readable: %q, want %q", c[0], c[1])
		}
	}
	noErrors(t, os.Chmod(folder+"/models/later", 0o600))
	mounttest.Eventually(t, "a source made private is closed",
		func() bool { return readableBy(shared, "1003", "1003") == "public" })
}

func TestAllowOtherKeepsAPrivateValueFilePrivate(t *testing.T) {
	folder := publicFolder(t)
	model := mt.WriteFile(t, folder+"/m.gguf", mt.GGUF{}.Bytes())
	for name, want := range map[string]string{"600": "", "644": "secret\n"} {
		text := mt.WriteFile(t, folder+"/text"+name, []byte("secret"))
		runShell(t, `chmod "$1" "$2"`, name, text)
		m := mounttest.StartAt(t, folder+"/"+name, "--allow-other", "--set", "my.note=@"+text, model)
		got := runShell(t, asUser+`grep -q secret "$1/metadata.json"
			as 1001 1001 cat "$1/metadata.json" "$1/model.gguf" 2>/dev/null | grep -ao secret | uniq || true`, m.Dir)
		if got != want {
			t.Errorf("of a file of mode %s another user read %q, want %q", name, got, want)
		}
	}
}

// inNamespace runs a script with a /dev of its own, in a folder that holds m.gguf.
func inNamespace(t *testing.T, script string) string {
	t.Helper()
	mounttest.RequireFUSE(t)
	folder := publicFolder(t)
	mt.WriteFile(t, folder+"/m.gguf", mt.ReadFile(t, tinyLlama))
	return runShell(t, `cd "$1"; modelfs=$2 unshare -m bash -euo pipefail -c "$3"`, folder, mounttest.Binary,
		asUser+`mount -t tmpfs dev /dev; mknod -m 666 /dev/null c 1 3; ln -s /proc/self/fd /dev/fd; `+script)
}

func TestAnOrdinaryUserMountsInPrivate(t *testing.T) {
	requirePrograms(t, "fusermount3")
	inNamespace(t, `
		mknod -m 666 /dev/fuse c 10 229; user="$(id -u nobody) $(id -g nobody)"
		install -d -o nobody home; export XDG_STATE_HOME=$PWD/home
		as $user $modelfs mount m.gguf home/mnt
		trap 'umount -l home/mnt 2>/dev/null || true' EXIT
		cmp <(as $user cat home/mnt/token_embd.weight.f32) <($modelfs cat m.gguf token_embd.weight.f32)
		if ls home/mnt || as 1001 1001 ls home/mnt; then echo another user got in; exit 1; fi
		(as $user sh -c 'exec 3<home/mnt/metadata.json; $modelfs umount home/mnt' 2>&1 || true) | grep 'busy.*--lazy'
		as $user $modelfs umount home/mnt
		test -z "$(ls home/mnt)"`)
}

func TestWithoutFUSEItSaysWhatToDo(t *testing.T) {
	said := inNamespace(t, `$modelfs mount m.gguf mnt 2>&1 || echo status $?
		$modelfs cat m.gguf metadata.json >/dev/null`)
	for _, want := range []string{"install the fuse3 package", "modelfs cat", "status 2"} {
		if !strings.Contains(said, want) {
			t.Errorf("%q is not in %q", want, said)
		}
	}
}
