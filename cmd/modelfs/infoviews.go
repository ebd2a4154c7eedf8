package main

import (
	"path"
	"slices"
	"strings"

	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/fusefs/tree"
)

// viewsInfo is what info says of the files that a mount opens by name but does not list.
type viewsInfo struct {
	Present []string          `json:"views"`
	Absent  map[string]string `json:"absent_views"`
	NoHF    string            `json:"no_hf,omitempty"`
	// Conversion is what becomes of a transformers checkpoint as GGUF.
	Conversion string `json:"model_gguf,omitempty"`

	offers []tree.Offer
}

func describeViews(c *tensor.Container) (*viewsInfo, error) {
	offers, conversion := tree.Offers(c)
	v := &viewsInfo{Absent: map[string]string{}, Conversion: strings.Join(conversion, "; "), offers: offers}
	for _, offer := range offers {
		switch {
		case source.IsTransient(offer.Absent):
			return nil, offer.Absent
		case offer.Absent == nil:
			v.Present = append(v.Present, offer.Name)
		default:
			v.Absent[offer.Name] = offer.Absent.Error()
		}
	}
	v.NoHF = v.Absent["hf/"]
	return v, nil
}

// rows has a line for the views of each kind, and then one for each reason why some are absent.
func (v *viewsInfo) rows() (rows [][]string) {
	label := "views"
	for _, names := range groupBy(v.Present, kindOfView) {
		if slices.ContainsFunc(names, tree.IsMix) {
			names = append(names, "and other mixes")
		}
		rows = append(rows, []string{label, strings.Join(names, "  ")})
		label = ""
	}
	if v.Conversion != "" {
		rows = append(rows, []string{"model.gguf", v.Conversion})
	}
	var absent []string
	for _, offer := range v.offers {
		if offer.Absent != nil {
			absent = append(absent, offer.Name)
		}
	}
	label = "absent"
	for _, names := range groupBy(absent, func(name string) string { return v.Absent[name] }) {
		rows = append(rows, []string{label, strings.Join(names, ", ") + ": " + v.Absent[names[0]]})
		label = ""
	}
	return rows
}

func kindOfView(name string) string {
	if strings.HasPrefix(name, tree.AnyTensor) {
		return tree.AnyTensor
	}
	return path.Ext(name)
}

// groupBy gathers the names that have one key, in the order in which the keys first occur.
func groupBy(names []string, key func(string) string) (groups [][]string) {
	for _, name := range names {
		i := slices.IndexFunc(groups, func(group []string) bool { return key(group[0]) == key(name) })
		if i < 0 {
			groups = append(groups, []string{name})
		} else {
			groups[i] = append(groups[i], name)
		}
	}
	return groups
}
