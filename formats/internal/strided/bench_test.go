package strided_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"modelfs/formats/blob"
	"modelfs/formats/internal/strided"
	"modelfs/formats/source"
	"modelfs/internal/modeltest"
)

func processTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now)
	return time.Duration(now.Nano())
}

// BenchmarkGather reads views of a file a mebibyte at a time, from a mapping and with pread.
// It also counts processor time, which other processes disturb less.
func BenchmarkGather(b *testing.B) {
	files := source.NewSet()
	defer files.Close()
	file, err := files.Open(modeltest.WriteFile(b, filepath.Join(b.TempDir(), "noise"), noise(256<<20)))
	if err != nil {
		b.Fatal(err)
	}
	for _, view := range []struct {
		elemBytes      int
		shape, strides []int64
	}{
		{4, []int64{4096, 4096}, []int64{1, 4096}},
		{4, []int64{11008, 4096}, []int64{1, 11008}},
		{4, []int64{5000, 7001}, []int64{1, 5000}},
		{4, []int64{768, 50257}, []int64{1, 768}},
		{4, []int64{50257, 768}, []int64{1, 50257}},
		{4, []int64{64, 1_000_000}, []int64{1, 64}},
		{4, []int64{3, 1 << 24}, []int64{1, 3}},
		{4, []int64{1 << 24, 3}, []int64{1, 1 << 24}},
		{2, []int64{8192, 8192}, []int64{1, 8192}},
		{2, []int64{1024, 128256}, []int64{1, 1024}},
		{1, []int64{8192, 8192}, []int64{1, 8192}},
		{8, []int64{4096, 4096}, []int64{1, 4096}},
		{4, []int64{256, 300, 400}, []int64{1, 256, 256 * 300}},
		{4, []int64{8192, 512, 3, 3}, []int64{4608, 1, 1536, 512}},
		{2, []int64{8192, 512, 3, 3}, []int64{4608, 1, 1536, 512}},
		{4, []int64{65536, 3, 7, 7}, []int64{147, 1, 21, 3}},
	} {
		for _, from := range []struct {
			name string
			blob.Blob
		}{{"mapped", file.Blob}, {"pread", blob.Reader(file.Blob)}} {
			b.Run(fmt.Sprint(from.name, view.shape, view.elemBytes), func(b *testing.B) {
				buffer, done, start := make([]byte, 1<<20), int64(0), processTime()
				for b.Loop() {
					values := strided.Gather(from.Blob, view.elemBytes, view.shape, view.strides)
					for off := int64(0); off < values.Size(); off += int64(len(buffer)) {
						_, _ = values.ReadAt(buffer, off)
					}
					done += values.Size()
				}
				b.ReportMetric(float64(done)/float64(processTime()-start), "GB/cpu-s")
			})
		}
	}
}
