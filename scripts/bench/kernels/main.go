// Command kernels times package codec for the benchmark's section of that name.
//
//	kernels FROM TO FILE
//
// It converts FILE, which holds blocks of type FROM, to type TO, one request of
// 1 MiB after another, starting again at the end. So a file of one request stays
// in the processor's caches and a large one streams from memory. It prints a JSON
// object: bytes of output per second at each CPU level.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/edsrzf/mmap-go"

	"modelfs/formats/codec"
	"modelfs/internal/cpulevel"
)

// kernels.py times the peers by the same rule: the best of so many batches.
const (
	requestBytes = 1 << 20
	batchLen     = 8
	batches      = 24
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "kernels:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 3 {
		return errors.New("usage: kernels FROM TO FILE")
	}
	from, knownFrom := codec.ByName(args[0])
	to, knownTo := codec.ByName(args[1])
	if !knownFrom || !knownTo {
		return fmt.Errorf("%s or %s is not a type", args[0], args[1])
	}
	file, err := os.Open(args[2])
	if err != nil {
		return err
	}
	defer file.Close()
	source, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return err
	}
	size := int(from.Size(requestBytes / int64(to.BlockBytes)))
	if len(source) < size {
		return fmt.Errorf("%s is shorter than one request, %d bytes", file.Name(), size)
	}

	reply, offset := make([]byte, requestBytes), 0
	request := func() {
		codec.Convert(to, from, reply, source[offset:offset+size])
		offset += size
		if offset+size > len(source) {
			offset = 0
		}
	}
	for range len(source) / size {
		request() // so that no page fault is timed
	}
	speeds := map[string]float64{}
	for level := range cpulevel.Each() {
		speeds[level.String()] = bestSpeed(request)
	}
	return json.NewEncoder(os.Stdout).Encode(speeds)
}

func bestSpeed(request func()) (best float64) {
	for range batches {
		start := time.Now()
		for range batchLen {
			request()
		}
		best = max(best, batchLen*requestBytes/time.Since(start).Seconds())
	}
	return best
}
