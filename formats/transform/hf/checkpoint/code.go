package checkpoint

import (
	"path"
	"regexp"
	"strings"

	"modelfs/formats/internal/hfconfig"
)

// This file searches the Python code that comes with a model. It never runs it.

// addCodeNamedIn adds the code that a configuration names as the model's own.
func (c *collector) addCodeNamedIn(folder string, settings hfconfig.Settings) {
	for _, classes := range settings.Object("auto_map") {
		c.addClass(folder, classes)
		slowAndFast, _ := classes.([]any)
		for _, class := range slowAndFast {
			c.addClass(folder, class)
		}
	}
	pipelines := settings.Object("custom_pipelines")
	for name := range pipelines {
		c.addClass(folder, pipelines.Object(name)["impl"])
	}
	for key := range settings {
		if strings.HasSuffix(key, "_config") {
			c.addCodeNamedIn(folder, settings.Object(key))
		}
	}
}

// addClass adds the file of a class that is named as MODULE.CLASS.
func (c *collector) addClass(folder string, class any) {
	name, _ := class.(string)
	if module, _ := cutLast(name); module != "" {
		c.addFile(path.Join(folder, module+".py"))
	}
}

// addNamedInCode adds the modules that Python code imports from its own folder, as transformers
// finds them, and the vocabulary that a tokenizer declares.
func (c *collector) addNamedInCode(name string) {
	code := string(c.textOf(name))
	imports := regexp.MustCompile(`(?m)^\s*(?:from\s+\.\s+import\s+([\w, ]+)|(?:from|import)\s+\.([\w.]+))`)
	for _, match := range imports.FindAllStringSubmatch(code, -1) {
		for module := range strings.SplitSeq(match[1]+match[2], ",") {
			module, _, _ = strings.Cut(strings.TrimSpace(module), " ") // without "as NAME"
			c.addFile(path.Join(path.Dir(name), strings.ReplaceAll(module, ".", "/")+".py"))
		}
	}
	vocabularies := regexp.MustCompile(`(?i)\bvocab_files_names\s*=\s*\{[^}]*\}`)
	values := regexp.MustCompile(`:\s*["']([^"']+)["']`)
	for _, declaration := range vocabularies.FindAllString(code, -1) {
		for _, match := range values.FindAllStringSubmatch(declaration, -1) {
			c.addFile(path.Join(path.Dir(name), match[1]))
		}
	}
}

// addOwnParameters adds the names that the model's own code gives its parameters and buffers.
func (c *Checkpoint) addOwnParameters(names map[string]bool) error {
	code := newCollector(c.stored.Siblings)
	code.addCodeNamedIn(".", c.config.Settings)
	definitions := regexp.MustCompile(
		`self\.(\w+)\s*=[\s\w.(]*\bParameter\(|register_(?:buffer|parameter)\(\s*["'](\w+)`)
	for name := range code.files {
		for _, match := range definitions.FindAllStringSubmatch(string(code.textOf(name)), -1) {
			names[match[1]+match[2]] = true
		}
	}
	return code.err
}
