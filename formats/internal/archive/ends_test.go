package archive_test

import (
	"archive/zip"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/internal/archive"
	"modelfs/internal/modeltest"
)

func zipOf(contents string) string { return string(modeltest.Zip(zip.Store, "m", contents)) }

// commented replaces the last field of an archive, which is the length of its comment.
func commented(file string, length uint16) string {
	return file[:len(file)-2] + string(modeltest.LittleEndian(length)) + strings.Repeat("c", int(length))
}

func TestAWholeArchiveOpens(t *testing.T) {
	files := []string{string(modeltest.Zip(zip.Store)), zipOf(zipOf("an archive as a member"))}
	for _, length := range []uint16{1, 982, 983, 1002, 1003, 65535} { // some put the end record at the edge of a read
		files = append(files, commented(zipOf(strings.Repeat("x", 2000)), length))
	}
	for i, file := range files {
		if a, err := archive.Open(blob.Bytes(file)); err != nil || len(a.Oddities) > 0 {
			t.Errorf("archive %d gave %v, or has oddities", i, err)
		}
	}
}

func TestOnlyACutArchiveIsCalledTruncated(t *testing.T) {
	one := zipOf("abc")
	for _, c := range []struct{ file, want string }{
		{one + one, "several zip archives"},
		{one + zipOf("longer"), "several zip archives"},
		{zipOf("longer") + one, "several zip archives"},
		{strings.Replace(one, "PK\x01\x02", "none", 1), "directory is damaged"},
		{one[:len(one)-1], "truncated"},
		{commented(one, 10)[:len(one)+9], "truncated"},
	} {
		_, err := archive.Open(blob.Bytes(c.file))
		if !says(err, c.want) || errors.Is(err, blob.ErrTruncated) != (c.want == "truncated") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestADirectoryPastTheLimitIsRefused(t *testing.T) {
	var namesAndContents []string
	name := strings.Repeat("n", 65_000)
	for range 1040 {
		namesAndContents = append(namesAndContents, name, "")
	}
	_, err := archive.Open(blob.Bytes(modeltest.Zip(zip.Store, namesAndContents...)))
	if !says(err, "limit of 64 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestAppendedDataIsNotTakenForTruncation(t *testing.T) {
	for _, whole := range [][]byte{
		modeltest.Zip(zip.Store, "m", "contents"),
		modeltest.ReadFile(t, "../../pytorch/testdata/refused/package.pt"), // PyTorch ends its archives as zip64
	} {
		for _, extra := range []int{70_000, 10 << 20} {
			_, err := archive.Open(blob.Concat(blob.Bytes(whole), blob.Zeros(extra)))
			want := fmt.Sprintf("%d bytes of other data follow the zip archive; copy its %d bytes", extra, len(whole))
			if !strings.HasPrefix(fmt.Sprint(err), want) || errors.Is(err, blob.ErrTruncated) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
}

func TestAnArchiveInsideATruncatedOneIsNotItsEnd(t *testing.T) {
	inner := slices.Concat(modeltest.Zip(zip.Store, "m", "contents"), make([]byte, 200_000))
	outer := modeltest.Zip(zip.Store, "inner", string(inner))
	if _, err := archive.Open(blob.Bytes(outer[:100_000])); !errors.Is(err, blob.ErrTruncated) {
		t.Errorf("got %v", err)
	}
}
