package archive_test

import (
	"errors"
	"io"
	"testing"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/internal/modeltest"
)

// A failingBlob serves so many reads, and then fails.
type failingBlob struct {
	blob.Blob
	readsLeft int
	failure   error
}

func (f *failingBlob) ReadAt(p []byte, off int64) (int, error) {
	f.readsLeft--
	if f.readsLeft < 0 {
		return 0, f.failure
	}
	return f.Blob.ReadAt(p, off)
}

func readWhole(in source.Input) error {
	c, err := formats.Read(in)
	for i := 0; err == nil && i < len(c.Tensors); i++ {
		_, err = blob.ReadAll(c.Tensors[i].Raw)
	}
	return err
}

func TestAFailingReadIsNeverAFactAboutTheFile(t *testing.T) {
	for _, path := range []string{
		"numpy/testdata/stored.npz", "numpy/testdata/compressed.npz", "numpy/testdata/appended.npy",
		"pytorch/testdata/bitsandbytes.pt", "pytorch/testdata/rezipped.bin", "pytorch/testdata/training2.ckpt",
		"pytorch/testdata/module-legacy.pth", "onnx/testdata/structure.onnx",
	} {
		file := blob.Bytes(modeltest.ReadFile(t, "../../"+path))
		// The second is what a connection that breaks gives.
		for _, failure := range []error{errors.New("503 Service Unavailable"), io.ErrUnexpectedEOF} {
			for reads := 0; ; reads++ {
				failing := &failingBlob{file, reads, failure}
				err := readWhole(source.Input{Blob: source.Guard(failing), Name: path, Siblings: source.Memory(nil)})
				if err == nil && failing.readsLeft >= 0 {
					break
				}
				if !source.IsTransient(err) || errors.Is(err, blob.ErrTruncated) {
					t.Fatalf("%s, failing after %d reads: got %v", path, reads, err)
				}
			}
		}
	}
}
