package source_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"modelfs/formats/source"
	"modelfs/internal/modeltest"
)

// publicFiles returns a set that has opened FOLDER/model, which everybody can read.
func publicFiles(t *testing.T) (files *source.Set, folder string) {
	folder, files = t.TempDir(), source.NewSet()
	t.Cleanup(files.Close)
	model := modeltest.WriteFile(t, folder+"/model", nil)
	must(t, os.Chmod(folder, 0o755), os.Chmod(folder+"/..", 0o755), os.Chmod(model, 0o644))
	_, err := files.Open(model)
	must(t, err)
	for above := folder; above != "/"; above = filepath.Dir(above) {
		info, err := os.Stat(above)
		must(t, err)
		if info.Mode()&0o011 != 0o011 {
			t.Skipf("%s is not public", above)
		}
	}
	return files, folder
}

func include(t *testing.T, files *source.Set, path string) {
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	files.Include(source.OriginOf(file))
}

// whom names the widest class of users that may read.
func whom(a source.Access) string {
	return map[os.FileMode]string{0o600: "owner", 0o640: "group", 0o644: "all"}[a.Perm(false)]
}

func TestTextCopiedIntoAModelKeepsItsReaders(t *testing.T) {
	for _, c := range []struct{ before, after, access, readers string }{
		{"", "", "all", "all"},
		{"chmod 600 text", "", "owner", "owner"},
		{"chmod 640 text", "", "group", "group"},
		{"chmod 604 text", "", "owner", "owner"},
		{"chmod 700 .", "", "owner", "all"},
		{"setfacl -m u:1002:- text", "", "owner", "owner"},
		{"setfacl -m u:1002:rw text", "", "owner", "all"},
		{"chmod 600 text; setfacl -m u:1002:r text", "", "owner", "owner"},
		{"chmod 640 text; setfacl -m u:1002:r text", "", "owner", "group"},
		{"", "chmod 600 text", "owner", "all"},
		{"", "rm text", "all", "all"},
		{"chmod 600 text", "rm text; install -m 644 /dev/null text", "owner", "owner"},
	} {
		t.Run(c.before+", "+c.after, func(t *testing.T) {
			files, folder := publicFiles(t)
			run := func(script string) {
				command := exec.Command("sh", "-ec", script)
				command.Dir = folder + "/below"
				err := command.Run()
				if command.ProcessState.ExitCode() == 127 {
					t.Skip("setfacl is not installed")
				}
				must(t, err)
			}
			text := modeltest.WriteFile(t, folder+"/below/text", nil)
			run("chmod 755 .; chmod 644 text;" + c.before)
			include(t, files, text)
			run(c.after)
			access, readers := whom(files.Access(folder+"/model")), whom(files.Readers())
			if access != c.access || readers != c.readers {
				t.Errorf("a mount admits %s and a copy %s; want %s and %s", access, readers, c.access, c.readers)
			}
		})
	}
}

func TestOnlyOpenedFilesLimitTheReadersOfACopy(t *testing.T) {
	files, folder := publicFiles(t)
	private := modeltest.WriteFile(t, folder+"/private", nil)
	must(t, os.Chmod(private, 0o600))
	files.Include(source.Origin{})
	_, err := files.Stat(private)
	must(t, err)
	before := whom(files.Readers())
	_, err = files.Open(private)
	must(t, err)
	if after := whom(files.Readers()); before != "all" || after != "owner" {
		t.Errorf("readers are %s before the private file is opened and %s after", before, after)
	}
}

func TestAccessOutlastsANewNeighbourButNotANewFile(t *testing.T) {
	files, folder := publicFiles(t)
	_, err := files.Folder(folder).List(".")
	must(t, err)
	other := modeltest.WriteFile(t, folder+"/other", nil)
	if got := whom(files.Access(folder + "/model")); got != "all" {
		t.Errorf("beside a new file the model admits %s", got)
	}
	must(t, os.Rename(other, folder+"/model"))
	if got := whom(files.Access(folder + "/model")); got != "owner" {
		t.Errorf("a model whose file was replaced admits %s", got)
	}
}
