package family

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"modelfs/formats/internal/hfconfig"
	"modelfs/internal/text"
)

// textConfig holds the settings of a multimodal model's text model.
const textConfig = "text_config"

// A config reads one object of config.json, and remembers which fields were asked for.
// A count is at least 1 even after a failure.
type config struct {
	*failure
	// whole is all of config.json, and path leads from there to values.
	whole, values hfconfig.Settings
	path          string
	defaults      fields
	asked         map[string]bool
	children      map[string]*config
}

// newConfig returns the settings of the text model. Those around them describe its towers.
func newConfig(whole hfconfig.Settings, defaults fields, f *failure) *config {
	c := (&config{failure: f, whole: whole, children: map[string]*config{}}).child("", whole)
	c.path = ""
	if whole.Has(textConfig) {
		c = c.object(textConfig)
	}
	c.defaults = defaults
	return c
}

func (c *config) child(name string, values hfconfig.Settings) *config {
	if c.children[name] == nil {
		c.children[name] = &config{
			failure: c.failure, whole: c.whole, values: values, path: c.path + name + ".",
			asked: map[string]bool{}, children: map[string]*config{},
		}
	}
	return c.children[name]
}

// first returns the first of a field's names under which it has a value, or else the first of all.
func (c *config) first(names ...string) string {
	for _, name := range names {
		c.asked[name] = true
	}
	return names[max(slices.IndexFunc(names, c.values.Has), 0)]
}

// lookup returns a field as JSON decodes it. An absent one has its default, and null is nil.
func (c *config) lookup(names ...string) any {
	name := c.first(names...)
	if value, present := c.values[name]; present {
		return value
	}
	return asJSON(c.defaults[name])
}

func asJSON(value any) any {
	switch value := value.(type) {
	case int:
		return float64(value)
	case int64:
		return float64(value)
	case float:
		return float64(value)
	}
	return value
}

// has reports whether a field is not null. Like every other reader, it counts the field as understood.
func (c *config) has(names ...string) bool { return c.lookup(names...) != nil }

// refuse fails on the value that a field has.
func (c *config) refuse(name, why string) {
	value := c.lookup(name)
	if _, present := c.values[name]; !present && value == nil {
		c.failf("%s lacks %s%s", hfconfig.Name, c.path, name)
		return
	}
	c.failf("%s%.100s in %s is %s, %s", c.path, name, hfconfig.Name, preview(value), why)
}

func preview(value any) string {
	shown, _ := json.Marshal(value, json.Deterministic(true)) // a string that is not UTF-8 is left out
	return text.Shorten(string(shown), 40)
}

// count returns a positive whole number.
func (c *config) count(names ...string) int64 {
	x, _ := c.lookup(names...).(float64)
	if x < 1 || x > maxSize || x != math.Trunc(x) {
		c.refuse(c.first(names...), "not a whole number from 1 to 2^30")
		return 1
	}
	return int64(x)
}

// countOr returns the fallback for a field that is null, or that is 0 as the fallback is.
func (c *config) countOr(fallback int64, names ...string) int64 {
	if value := c.lookup(names...); value == nil || value == float64(fallback) {
		return fallback
	}
	return c.count(names...)
}

// number returns a positive number.
func (c *config) number(name string) float64 {
	x, _ := c.lookup(name).(float64)
	if x <= 0 {
		c.refuse(name, "not a positive number")
		return 1
	}
	return x
}

func (c *config) numberOr(fallback float64, name string) float64 {
	if !c.has(name) {
		return fallback
	}
	return c.number(name)
}

// typed returns a field of one type, or the zero value for null.
func typed[T any](c *config, name, what string) T {
	value, ok := c.lookup(name).(T)
	if !ok && c.has(name) {
		c.refuse(name, "not "+what)
	}
	return value
}

func (c *config) real(name string) float64 { return typed[float64](c, name, "a number") }
func (c *config) flag(name string) bool    { return typed[bool](c, name, "true or false") }
func (c *config) text(name string) string  { return typed[string](c, name, "text") }

// object returns a nested object, whose fields must be asked for in their turn.
func (c *config) object(name string) *config {
	return c.child(name, typed[map[string]any](c, name, "an object"))
}

func (c *config) numbers(name string) []float64 { return listOf[float64](c, name, "a list of numbers") }
func (c *config) texts(name string) []string    { return listOf[string](c, name, "a list of texts") }

func listOf[T any](c *config, name, what string) (list []T) {
	for _, element := range typed[[]any](c, name, what) {
		value, ok := element.(T)
		if !ok {
			c.refuse(name, "not "+what)
			return nil
		}
		list = append(list, value)
	}
	return list
}

// only accepts a field that is null or has one of these values.
func (c *config) only(name string, values ...any) {
	given := c.lookup(name)
	isGiven := func(value any) bool { return reflect.DeepEqual(asJSON(value), given) }
	if given != nil && !slices.ContainsFunc(values, isGiven) {
		c.refuse(name, "but llama.cpp computes with "+preview(asJSON(values[0])))
	}
}

// The fields that have no bearing on the logits of any family, by name and by a part of it: they
// describe the file, training or sampling. Package checkpoint judges those of quantization.
var (
	describingFields = strings.Fields(`
		architectures model_type model_name name_or_path dtype torch_dtype transformers_weights transformers.js_config
		use_cache cache_implementation attn_implementation return_dict torchscript use_bfloat16 tf_legacy_loss
		output_attentions output_hidden_states output_router_logits output_past output_scores return_dict_in_generate
		chunk_size_feed_forward is_decoder tie_encoder_decoder id2label label2id num_labels problem_type
		finetuning_task task_specific_params tokenizer_class prefix is_llama_config max_sequence_length
		model_max_length gradient_checkpointing pretraining_tp init_method router_jitter_noise
		max_length min_length max_new_tokens do_sample early_stopping num_beams num_beam_groups diversity_penalty
		temperature top_k top_p typical_p repetition_penalty length_penalty no_repeat_ngram_size
		encoder_no_repeat_ngram_size bad_words_ids num_return_sequences remove_invalid_values
		exponential_decay_length_penalty suppress_tokens begin_suppress_tokens renormalize_logits output_logits
		keys_to_ignore_at_inference experts_implementation padding_side tokenizer_padding_side
		bos_token eos_token pad_token unk_token chat_template tokenizer_model_max_length max_seq_length min_p
		loss_type num_logits_to_keep neftune_noise_alpha use_reentrant gradient_checkpointing_kwargs custom_pipelines
		use_memory_efficient_attention flash_attn pad_vocab_size_multiple make_vocab_size_divisible_by
		max_window_layers`)
	describingPrefixes = strings.Fields("_ summary_ unsloth_ initializer_ use_flash_att use_liger")
	describingSuffixes = strings.Fields(`
		_token_id _token_ids _token_index _version dropout dropout_prob dropout_rate _pdrop _loss_coef
		tp_plan pp_plan ep_plan`)
	// featuresOff are the fields that are harmless while they are false or empty.
	featuresOff = []string{
		"attention_bias", "mlp_bias", "rope_interleaved", "is_encoder_decoder", "add_cross_attention", "pruned_heads",
		"auto_map", "bias", "use_sliding_window", "use_mrope", "use_bidirectional_attention",
	}
)

func isHarmless(name string, value any) bool {
	object, isObject := value.(map[string]any)
	isOff := value == false || isObject && len(object) == 0
	kinds, isList := value.([]any)
	isAllFull := isList && !slices.ContainsFunc(kinds, func(kind any) bool { return kind != fullAttention })
	return value == nil || name == layerTypesField && isAllFull ||
		isOff && slices.Contains(featuresOff, name) || name == "is_causal" && value == true ||
		slices.Contains(describingFields, name) || slices.Contains(hfconfig.QuantizationKeys(), name) ||
		slices.ContainsFunc(describingPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) ||
		slices.ContainsFunc(describingSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// finish fails on any field that was not asked for and is not known to be harmless.
func (c *config) finish() error {
	for _, name := range slices.Sorted(maps.Keys(c.values)) {
		if !c.asked[name] && !isHarmless(name, c.values[name]) {
			c.refuse(name, "a setting that is unknown and may change the results; "+
				"if it does not, remove it with --unset")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.children)) {
		_ = c.children[name].finish() // they share the failure
	}
	return c.err
}
