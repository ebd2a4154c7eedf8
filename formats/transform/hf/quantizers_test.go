package hf_test

import "testing"

// These are the settings that AutoRound 0.16 writes when it rounds to nearest.
func TestAutoRoundsOwnSettingsAreAccepted(t *testing.T) {
	folderOf(t, withSettings(t, `"packing_format": "auto_round:auto_gptq", "bits": 4, "group_size": 128, "sym": true,
		"data_type": "int", "iters": 0, "model_free": true, "autoround_version": "0.16.1",
		"block_name_to_quantize": "model.layers", "extra_config": {"lm_head": {"bits": 16}}`), nil)
}
