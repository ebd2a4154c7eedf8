// Command encoders times package codec's encoders for the benchmark's section of that name.
//
//	encoders TYPE VALUES [IMPORTANCE]
//
// The files hold float32. It prints a JSON list of each CPU level with the seconds that encoding takes.
package main

import (
	"encoding/json"
	"log"
	"math"
	"os"
	"time"

	"modelfs/formats/codec"
	"modelfs/internal/cpulevel"
)

// encoders.py times libggml by the same rule: the best of so many calls.
const rounds = 12

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: encoders TYPE VALUES [IMPORTANCE]")
	}
	to, known := codec.ByName(os.Args[1])
	if !known || !to.CanEncode() {
		log.Fatalf("%s has no encoder", os.Args[1])
	}
	values := floatsIn(os.Args[2])
	var importance []float32
	if len(os.Args) > 3 {
		importance = floatsIn(os.Args[3])
	}
	blocks := make([]byte, to.Size(int64(len(values))))
	var times [][]any
	for level := range cpulevel.Each() {
		best := math.Inf(1)
		for range rounds {
			start := time.Now()
			to.Encode(blocks, values, importance)
			best = min(best, time.Since(start).Seconds())
		}
		times = append(times, []any{level.String(), best})
	}
	if err := json.NewEncoder(os.Stdout).Encode(times); err != nil {
		log.Fatal(err)
	}
}

func floatsIn(path string) []float32 {
	data, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	return codec.Floats(data)
}
