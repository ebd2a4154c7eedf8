package tokenizer

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/internal/text"
)

const (
	templateKey     = "tokenizer.chat_template"
	templateName    = "chat_template.jinja"
	templatesFolder = "additional_chat_templates"
	defaultTemplate = "default"
	maxTemplates    = 64
)

// readTemplates returns the chat templates by name, from the first place that has any.
func (t *original) readTemplates(files *folder) map[string]string {
	templates := map[string]string{}
	readFile := func(name, file string) {
		if saved, found := files.bytes(file, maxSmallBytes); found {
			template := string(text.FromEditor(saved))
			if !utf8.ValidString(template) {
				files.fail(file, errors.New("it is not UTF-8"))
			}
			templates[name] = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(template) // as Python reads text
		}
	}
	readFile(defaultTemplate, templateName)
	for _, name := range files.namedTemplates() {
		readFile(name, templatesFolder+"/"+name+".jinja")
	}
	for _, file := range []string{"chat_template.json", configName, "processor_config.json"} {
		if len(templates) > 0 {
			break
		}
		settings := t.config
		if file != configName {
			settings = files.settings(file)
		}
		files.fail(file, collectTemplates(templates, settings["chat_template"]))
	}
	return templates
}

func (f *folder) namedTemplates() (names []string) {
	entries, err := source.Browse(f.store, templatesFolder)
	if !errors.Is(err, fs.ErrNotExist) {
		f.fail(templatesFolder, err)
	}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name, ".jinja"); ok && !entry.IsDir && entry.Name[0] != '.' {
			names = append(names, name)
		}
	}
	if len(names) > maxTemplates {
		f.fail(templatesFolder, fmt.Errorf("it has more templates than the limit of %d", maxTemplates))
	}
	return names
}

// collectTemplates reads one template, a list of names and templates, or an object of them.
func collectTemplates(templates map[string]string, setting any) error {
	named := object{}
	switch setting := setting.(type) {
	case nil:
	case object:
		named = setting
	case []any:
		for _, each := range objectsIn(setting) {
			named[each.String("name")] = each["template"]
		}
	default:
		named[defaultTemplate] = setting
	}
	if len(named) > maxTemplates {
		return fmt.Errorf("it has more chat templates than the limit of %d", maxTemplates)
	}
	for name, value := range named {
		template, isText := value.(string)
		if !isText || name == "" {
			return errors.New("its chat_template is neither a text nor texts with names")
		}
		templates[name] = template
	}
	return nil
}

func addTemplates(keys *meta.Map, templates map[string]string) error {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(templates)) {
		if name == defaultTemplate || templates[name] == "" {
			continue
		}
		plain := regexp.MustCompile(`[^A-Za-z0-9]`).ReplaceAllString(name, "_")
		if slices.Contains(names, plain) {
			return fmt.Errorf("two chat templates would both be named %.100q", plain)
		}
		names = append(names, plain)
		keys.Set(templateKey+"."+plain, meta.Of(templates[name]))
	}
	if len(names) > 0 {
		keys.Set(templateKey+"s", meta.SliceOf(names))
	}
	if template := templates[defaultTemplate]; template != "" {
		keys.Set(templateKey, meta.Of(template))
	}
	return nil
}

// templatesOf is the inverse of addTemplates. It passes over what is not UTF-8.
func templatesOf(metadata meta.Map) (template string, named []object) {
	for key, value := range metadata.All() {
		name, isNamed := strings.CutPrefix(key, templateKey+".")
		switch each, isText := value.Text(); {
		case !isText || !isNamed && key != templateKey || !utf8.ValidString(each) || !utf8.ValidString(name):
		case isNamed:
			named = append(named, object{"name": name, "template": each})
		default:
			template = each
		}
	}
	if template != "" && len(named) > 0 {
		named = append(named, object{"name": defaultTemplate, "template": template})
	}
	return template, named
}
