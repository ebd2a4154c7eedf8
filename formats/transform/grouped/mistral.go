package grouped

import (
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/source"
)

// mistralName is the file that takes the place of config.json in Mistral's own checkpoints.
const mistralName = "params.json"

// mistralSettings returns the settings in that file as transformers would spell them, or nil.
func mistralSettings(folder source.Store) settings {
	file, err := hfconfig.Read(folder, mistralName)
	if source.IsTransient(err) { // other programs use the name too, so one that is no JSON object says nothing
		check(err)
	}
	params := file.Settings
	own := params.Object("quantization")
	switch format := own.Word("qformat_weight"); {
	case own.Has("quant_method"):
		return own
	case format == "":
		return params.Object("quantization_config")
	case format != "fp8_e4m3":
		refuse("the qformat_weight %.40q in %s is not supported", format, mistralName)
	}
	found := settings{"quant_method": methodFP8, "weight_block_size": nil}
	if own.Word("qscheme_weight") == "block" {
		found["weight_block_size"] = []any{own["block_size_out"], own["block_size_in"]}
	}
	return found
}
