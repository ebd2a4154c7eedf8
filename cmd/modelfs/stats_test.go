package main

import (
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func TestStats(t *testing.T) {
	const idI64 = 27
	model := tempGGUF(t, "m", mt.F32Tensor("w", 0, 4, nan32, inf32), mt.F32Tensor("empty"),
		mt.GGUFTensor{Name: "big", Shape: []uint64{1}, TypeID: idI64, Data: []byte{1, 0, 0, 0, 0, 0, 0, 0x40}},
		unknownTensor("unknown", 200))
	result := mounttest.Run(t, "stats", "--json", model)
	wantJSON(t, result, exitFine, `{"tensors": {
		"w": {"min": 0, "max": 4, "mean": 2, "std": 2, "zero_share": 0.25, "nan": 1, "inf": 1,
			"histogram": {"start": 0, "width": 0.5, "counts": [1, 0, 0, 0, 0, 0, 0, 0, 1]}},
		"empty": {"count": 0, "min": null, "mean": null, "zero_share": null, "histogram": null},
		"unknown": {"dtype": null}}}`)
	wantOutput(t, result, exitFine, `"max":4611686018427387905`)
	wantOutput(t, mounttest.Run(t, "stats", model), exitFine,
		"w F32 [4] 0 4.00 2.00 2.00 25.0% 1 1 █ █", "cannot be decoded")
}
