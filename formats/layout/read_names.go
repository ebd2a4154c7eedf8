package layout

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"modelfs/formats/codec"
)

// A listing sorts the names in a directory by what they are.
type listing struct {
	hasIndex bool
	// needsIndex says that some tensor's file does not hold its own shape.
	needsIndex bool
	// byStem holds the names of the tensors' files.
	byStem map[string][]string
	// others are neither part of the layout nor what editors and desktops leave about.
	others []string
}

func newListing(names []string) *listing {
	l := &listing{byStem: map[string][]string{}}
	for _, name := range names {
		stem, suffix := splitSuffix(name)
		switch {
		case strings.HasPrefix(name, "."): // a stem never starts so
		case name == IndexName:
			l.hasIndex = true
		case isTensorSuffix(suffix):
			l.byStem[stem] = append(l.byStem[stem], name)
			l.needsIndex = l.needsIndex || suffix != NPYSuffix
		case strings.HasSuffix(name, "config.json"): // grouped weights may need it
		case name != ArraysName && !isStray(name, suffix):
			l.others = append(l.others, name)
		}
	}
	return l
}

// splitSuffix returns the suffix in lower case.
func splitSuffix(name string) (stem, suffix string) {
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 {
		return name, ""
	}
	return name[:dot], strings.ToLower(name[dot+1:])
}

// typeOfSuffix is the inverse of [Suffix], for the types that a view can have.
func typeOfSuffix(suffix string) (*codec.Type, bool) {
	typ, ok := codec.ByName(strings.ToUpper(suffix))
	return typ, ok && typ.BlockLen == 1
}

func isTensorSuffix(suffix string) bool {
	_, plain := typeOfSuffix(suffix)
	return plain || suffix == NPYSuffix || suffix == RawSuffix || suffix == PartsSuffix
}

// isStray knows what editors and desktops leave about, and the link to a projector, which cp -r copies.
func isStray(name, suffix string) bool {
	return strings.HasSuffix(name, "~") || strings.HasSuffix(name, "#") ||
		slices.Contains([]string{"bak", "old", "orig", "save", "swp", "tmp"}, suffix) ||
		slices.Contains([]string{"mmproj", "Thumbs.db", "desktop.ini", "__pycache__", "__MACOSX"}, name)
}

// mayHoldModel reports whether one of the other names could be a model or a folder, rather than a note or a script.
func mayHoldModel(name string) bool {
	_, suffix := splitSuffix(name)
	notes := []string{"csv", "ipynb", "jinja", "json", "log", "md", "png", "py", "sh", "toml", "txt", "yaml", "yml"}
	return !slices.Contains(notes, suffix)
}

// fileOf finds an entry's file under any suffix, by the stem of its "file" or else of its name.
func (l *listing) fileOf(e entry) (string, error) {
	stem, suffix := splitSuffix(e.file)
	if e.file != "" && !isTensorSuffix(suffix) {
		return "", fmt.Errorf("%s, the file of tensor %q, must end in its type, such as .f32, or in .npy or .raw",
			e.file, e.name)
	}
	if strings.Contains(e.file, "/") {
		return e.file, nil
	}
	for _, stem := range []string{stem, Stem(e.name)} {
		if len(l.byStem[stem]) > 0 {
			return l.only(stem, e.name)
		}
	}
	return "", fmt.Errorf("%s is missing; put it back, or remove tensor %q from %s too",
		cmp.Or(e.file, Stem(e.name)+"."+NPYSuffix), e.name, IndexName)
}

func (l *listing) only(stem, tensorName string) (string, error) {
	files := l.byStem[stem]
	if len(files) > 1 {
		return "", fmt.Errorf("%s and %s are two files for tensor %q; remove one", files[0], files[1], tensorName)
	}
	return files[0], nil
}

// entryFor makes up the entry of a file that metadata.json does not mention.
func (l *listing) entryFor(stem string) (e entry, err error) {
	e.name = nameOfStem(stem)
	e.file, err = l.only(stem, e.name)
	if err != nil {
		return e, err
	}
	if _, suffix := splitSuffix(e.file); suffix != NPYSuffix {
		return e, fmt.Errorf(`%s has no shape; add %q: {"shape": [...]} to "tensors" in %s, `+
			"save it as .npy, or remove it", e.file, e.name, IndexName)
	}
	return e, nil
}

// nameOfStem is the inverse of [Stem]. A stem that was typed, such as "top 5%", stands for itself.
func nameOfStem(stem string) string {
	if stem == Stem("") {
		return ""
	}
	if name, err := url.PathUnescape(stem); err == nil {
		return name
	}
	return stem
}
