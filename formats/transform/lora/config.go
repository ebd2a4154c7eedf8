package lora

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"modelfs/formats/internal/hfconfig"
)

// knownSettings are those of PEFT's LoraConfig that a merge follows, and then those that only say how
// the adapter was trained or where it goes, which its tensors show. Any other must be off.
const knownSettings = `
	peft_type r lora_alpha use_rslora rank_pattern alpha_pattern use_dora lora_bias fan_in_fan_out init_lora_weights
	modules_to_save ensure_weight_tying trainable_token_indices target_parameters base_model_name_or_path

	peft_version task_type auto_mapping revision inference_mode lora_dropout bias runtime_config
	target_modules exclude_modules layers_to_transform layers_pattern megatron_core qalora_group_size
	eva_config loftq_config corda_config astra_config lora_ga_config
`

// plainStarts are the values of init_lora_weights that leave the base alone. PiSSA, OLoRA, LoftQ and
// others subtract from it when the adapter is loaded.
var plainStarts = []any{nil, true, false, "gaussian", "eva", "orthogonal"}

// maxPatterns bounds rank_pattern and alpha_pattern, each entry of which is tried on every module.
const maxPatterns = 1 << 12

// A config is PEFT's LoraConfig.
type config struct {
	hfconfig.Settings
	ranks, alphas []pattern
}

// A pattern gives a number to the modules that it matches.
type pattern struct {
	matches func(path string) bool
	value   float64
}

// newConfig takes the same settings twice: fields has the order of the patterns.
func newConfig(settings hfconfig.Settings, fields []hfconfig.Field) (*config, error) {
	c := &config{Settings: settings}
	if kind := c.String("peft_type"); kind != "LORA" {
		return nil, fmt.Errorf("peft_type is %.60q, and only LORA can be merged", kind)
	}
	known := strings.Fields(knownSettings)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if !slices.Contains(known, key) && isOn(settings[key]) {
			return nil, fmt.Errorf("%.100q is set, which is not understood and may change what the adapter does", key)
		}
	}
	start := settings["init_lora_weights"]
	if !slices.ContainsFunc(plainStarts, func(plain any) bool { return plain == start }) {
		return nil, fmt.Errorf("init_lora_weights is %.60q, with which PEFT may change the base on loading; "+
			"save it as a plain LoRA, with path_initial_model_for_weight_conversion", fmt.Sprint(start))
	}
	var err error
	c.ranks, err = c.patterns(fields, "rank_pattern", "r")
	if err != nil {
		return nil, err
	}
	c.alphas, err = c.patterns(fields, "alpha_pattern", "lora_alpha")
	return c, err
}

func isOn(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) > 0
	case map[string]any:
		return len(value) > 0
	}
	return value != nil && value != false
}

// patterns returns those under key, and then one that gives every module the value under fallback.
func (c *config) patterns(fields []hfconfig.Field, key, fallback string) (patterns []pattern, _ error) {
	var entries []hfconfig.Field
	for _, field := range fields {
		if field.Name == key {
			entries, _ = hfconfig.Fields(field.Value)
		}
	}
	if len(entries) > maxPatterns || len(entries) == 0 && isOn(c.Settings[key]) {
		return nil, fmt.Errorf("%s is not an object of at most %d patterns", key, maxPatterns)
	}
	for _, entry := range entries {
		value, isNumber := c.Object(key)[entry.Name].(float64)
		matches, err := matcher(entry.Name)
		if !isNumber || err != nil {
			return nil, fmt.Errorf("%.100q in %s is not a regular expression that is understood, with a number",
				entry.Name, key)
		}
		patterns = append(patterns, pattern{matches, value})
	}
	value, isNumber := c.Settings[fallback].(float64)
	if !isNumber {
		return nil, fmt.Errorf("%s is not a number", fallback)
	}
	return append(patterns, pattern{func(string) bool { return true }, value}), nil
}

// matcher returns a test of whether an expression matches all of a path, or its end after a dot.
func matcher(expression string) (func(path string) bool, error) {
	compiled, err := regexp.Compile(`^(?:.*\.)?(?:` + expression + `)$`)
	if err != nil {
		return nil, err
	}
	// Some methods list every module by its path. Its words rule out nearly all others, far sooner.
	var words []string
	if undotted := strings.ReplaceAll(expression, ".", ""); regexp.QuoteMeta(undotted) == undotted {
		words = strings.Split(expression, ".")
	}
	return func(path string) bool {
		lacks := func(word string) bool { return !strings.Contains(path, word) }
		return !slices.ContainsFunc(words, lacks) && compiled.MatchString(path)
	}, nil
}

func valueFor(patterns []pattern, path string) float64 {
	return patterns[slices.IndexFunc(patterns, func(p pattern) bool { return p.matches(path) })].value
}

func (c *config) isSet(key string) bool { return isOn(c.Settings[key]) }

func (c *config) variant() string {
	name := "LoRA"
	if c.isSet("use_dora") {
		name = "DoRA"
	}
	if c.isSet("use_rslora") {
		name = "rs" + name
	}
	return name
}

// lists reports whether a list of names has a path, or its end after a dot.
func (c *config) lists(key, path string) bool {
	names, _ := c.Settings[key].([]any)
	return slices.ContainsFunc(names, func(name any) bool { return hasEnding(path, fmt.Sprint(name)) })
}

func hasEnding(path, ending string) bool { return strings.HasSuffix("."+path, "."+ending) }

// configure gives a module its rank and scale. key is what the patterns know it by.
func (c *config) configure(m *module, key string) error {
	rank, rows := valueFor(c.ranks, key), m.parts[down].Shape[0]
	m.rank = rows
	if m.hasExperts() && rank >= 1 && rank <= float64(rows) && rows%int64(rank) == 0 {
		m.rank = int64(rank)
	}
	if rank != float64(m.rank) {
		return fmt.Errorf("tensor %.100q has rank %d, but the adapter's settings say %g", m.name(), rows, rank)
	}
	if c.isSet("use_dora") != (m.parts[magnitude] != nil) || !c.isSet("lora_bias") && m.parts[upBias] != nil {
		return fmt.Errorf("the tensors that go with %.100q do not agree with use_dora and lora_bias", m.name())
	}
	if c.isSet("use_rslora") {
		rank = math.Sqrt(rank)
	}
	m.scale = valueFor(c.alphas, key) / rank
	return nil
}

// trainedTokens returns the rows of an embedding that were trained.
func (c *config) trainedTokens(path string) (tokens []int64, _ error) {
	const key = "trainable_token_indices"
	listed, _ := c.Settings[key].([]any)
	for _, name := range slices.Sorted(maps.Keys(c.Object(key))) {
		if hasEnding(path, name) {
			listed, _ = c.Object(key)[name].([]any)
		}
	}
	for _, entry := range listed {
		token, isNumber := entry.(float64)
		if !isNumber || token < 0 || token > math.MaxInt32 || token != math.Trunc(token) {
			return nil, fmt.Errorf("%.60q in %s is no token's number", fmt.Sprint(entry), key)
		}
		tokens = append(tokens, int64(token))
	}
	return tokens, nil
}
