// Readall reads the values of every tensor of a model through the Go API, on one core.
package main

import (
	"errors"
	"io"
	"log"
	"os"

	"modelfs/formats"
)

func main() {
	model, err := formats.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	buffer := make([]byte, 1<<20)
	for _, t := range model.Tensors {
		values, err := t.Values()
		for off := int64(0); err == nil; off += int64(len(buffer)) {
			_, err = values.ReadAt(buffer, off)
		}
		if !errors.Is(err, io.EOF) {
			log.Fatal(err)
		}
	}
}
