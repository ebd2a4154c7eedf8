// Package shards is not written yet.
package shards

import (
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// Format reads an index; open parses one shard of any format, without grouping.
func Format(open func(source.Input) (*tensor.Container, error)) tensor.Format {
	return tensor.Format{Sniff: func(source.Input, []byte) (bool, error) { return false, nil }}
}

// IsIndex reports whether a file is named like an index of shards.
func IsIndex(name string) bool { return false }

// Files returns the names of the shards that an index lists, or nothing if it cannot be read.
func Files(index source.Input) []string { return nil }
