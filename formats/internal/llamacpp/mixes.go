package llamacpp

import (
	"fmt"
	"regexp"
	"strings"

	"modelfs/internal/near"
)

// A Mix is one of llama-quantize's ways to give each tensor a type. The rules are those of
// src/llama-quant.cpp in llama.cpp b8646.
type Mix struct {
	Name string
	// fileType is from enum llama_ftype.
	fileType uint32
	// base is the type of a tensor that no rule covers.
	base string
	// rules are tried in order.
	rules []rule
}

// A rule gives a type to the tensors of a role that meet a condition.
type rule struct {
	role role
	when condition
	typ  string
}

var mixes = []*Mix{
	{"Q4_0", 2, "Q4_0", []rule{{ffnDown, both(early, calibrated), "Q4_1"}}},
	{"Q4_1", 3, "Q4_1", nil},
	{"Q5_0", 8, "Q5_0", []rule{{ffnDown, both(early, calibrated), "Q5_1"}}},
	{"Q5_1", 9, "Q5_1", nil},
	{"Q8_0", 7, "Q8_0", []rule{{head, always, "Q8_0"}}},
	{"Q2_K", 10, "Q2_K", []rule{
		{attnV, sharesKeys, "Q4_K"},
		{attnV, always, "Q3_K"},
		{ffnDown, always, "Q3_K"},
		outputOfEightExperts,
		{attnOutput, not(falcon), "Q3_K"},
	}},
	{"Q2_K_S", 21, "Q2_K", []rule{
		{attnV, sharesKeys, "Q4_K"},
		{ffnDown, early, "Q4_K"},
	}},
	{"Q3_K_S", 11, "Q3_K", []rule{outputOfEightExperts}},
	{"Q3_K_M", 12, "Q3_K", []rule{
		{attnV, amongFirst(2), "Q5_K"},
		{attnV, always, "Q4_K"},
		{ffnDown, veryEarly, "Q5_K"},
		{ffnDown, not(falcon), "Q4_K"},
		{ffnDown, favoured, "Q4_K"},
		outputOfEightExperts,
		{attnOutput, not(falcon), "Q4_K"},
	}},
	{"Q3_K_L", 13, "Q3_K", []rule{
		{attnV, always, "Q5_K"},
		{ffnDown, falcon, "Q4_K"},
		{ffnDown, always, "Q5_K"},
		{attnOutput, falcon, "Q4_K"},
		{attnOutput, not(eightExperts), "Q5_K"},
	}},
	{"Q4_K_S", 14, "Q4_K", []rule{
		{attnV, amongFirst(4), "Q5_K"},
		{ffnDown, both(early, not(falcon)), "Q5_K"},
		outputOfEightExperts,
	}},
	{"Q4_K_M", 15, "Q4_K", []rule{
		{attnV, favoured, "Q6_K"},
		{ffnDown, veryEarly, "Q6_K"},
		{ffnDown, both(favoured, falcon), "Q5_K"},
		{ffnDown, favoured, "Q6_K"},
		outputOfEightExperts,
	}},
	{"Q5_K_S", 16, "Q5_K", nil},
	{"Q5_K_M", 17, "Q5_K", []rule{
		{attnV, favoured, "Q6_K"},
		{ffnDown, favoured, "Q6_K"},
	}},
	{"Q6_K", 18, "Q6_K", nil},
	{"IQ4_NL", 25, "IQ4_NL", nonLinearRules},
	{"IQ4_XS", 30, "IQ4_XS", nonLinearRules},
	{"TQ1_0", 36, "TQ1_0", []rule{{embeddings, always, "Q4_K"}}},
	{"TQ2_0", 37, "TQ2_0", []rule{{embeddings, always, "Q4_K"}}},
	{expertsMix, 38, "MXFP4", nil},
}

// expertsMix goes by a tensor's shape alone, whatever its role.
const expertsMix = "MXFP4_MOE"

var (
	outputOfEightExperts = rule{attnOutput, both(eightExperts, not(falcon)), "Q5_K"}

	nonLinearRules = []rule{
		{attnV, sharesKeys, "Q5_K"},
		{ffnDown, both(early, not(calibrated)), "Q5_K"},
		outputOfEightExperts,
	}

	// commonRules come before those of every mix.
	commonRules = []rule{
		{attnV, eightExperts, "Q8_0"},
		{attnK, eightExperts, "Q8_0"},
		{head, falcon, "Q8_0"},
	}
)

var aliases = map[string]string{"Q3_K": "Q3_K_M", "Q4_K": "Q4_K_M", "Q5_K": "Q5_K_M"}

// fallbacks lead from a type with blocks of 256 to the one for rows that those do not fit.
var fallbacks = map[string]string{
	"Q2_K": "Q4_0", "Q3_K": "Q4_0", "TQ1_0": "Q4_0", "TQ2_0": "Q4_0",
	"Q4_K": "Q5_0", "Q5_K": "Q5_1", "Q6_K": "Q8_0", "IQ4_XS": "IQ4_NL",
}

// MixNames lists the mixes, without their aliases.
func MixNames() (names []string) {
	for _, mix := range mixes {
		names = append(names, mix.Name)
	}
	return names
}

// MixNamed returns a mix by its name or alias, in any letter case.
func MixNamed(name string) (*Mix, error) {
	upper := strings.ToUpper(name)
	for _, mix := range mixes {
		if mix.Name == upper || mix.Name == aliases[upper] {
			return mix, nil
		}
	}
	if err := RefuseCodebooks(upper); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("there is no mix %.100q: %s", name, near.Choices(name, MixNames()))
}

// RefuseCodebooks returns an error for the name of an IQ1, IQ2 or IQ3 mix or type.
func RefuseCodebooks(name string) error {
	if is, _ := regexp.MatchString(`^IQ[123]_(XXS|XS|S|M)$`, name); is {
		return fmt.Errorf("modelfs does not encode IQ1, IQ2 or IQ3; make %s with llama-quantize", name)
	}
	return nil
}
