package grouped

import (
	"cmp"
	"strings"
)

// AutoRound stores integers as GPTQ or AWQ does. Only its settings are its own.

// autoRoundFormats are its values of packing_format.
var autoRoundFormats = map[string]string{
	"auto":                 formatAutoRound,
	"auto_round:auto_gptq": formatAutoRound,
	"auto_round:gptq":      formatAutoRound,
	"auto_round":           formatGPTQv2,
	"auto_round:gptqmodel": formatGPTQv2,
	"auto_round:auto_awq":  formatGEMM,
	"auto_round:awq":       formatGEMM,
}

func autoRoundFormat(s settings) string {
	named := s.Word("packing_format")
	if backend := s.Word("backend"); named == "" && backend != "" && backend != "auto" {
		refuse("AutoRound's backend %.40q does not tell the layout, and there is no packing_format", backend)
	}
	format, known := autoRoundFormats[cmp.Or(named, "auto")]
	if !known {
		refuse("the packing_format %.40q of AutoRound is not supported", named)
	}
	return format
}

// autoRoundPackings returns the model's settings and those of single layers, but for the layers
// that are not integers.
func autoRoundPackings(s settings) []packing {
	const floatBits = 16
	over := func(own settings) (packing, bool) {
		p := packing{
			bits:      own.Integer(s.Integer(0, "bits"), "bits"),
			groupSize: own.Integer(s.Integer(-1, "group_size"), "group_size"),
		}
		dataType := cmp.Or(own.Word("data_type"), s.Word("data_type"), "int")
		return p, p.bits < floatBits && strings.HasPrefix(dataType, "int")
	}
	var found []packing
	if usual, ok := over(nil); ok {
		found = append(found, usual)
	}
	return variants(found, s.Object("extra_config"), over)
}
