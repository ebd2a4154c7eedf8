package pytorch

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/diagnose"
	"modelfs/formats/tensor"
)

// NeMo saves a model as a tar archive of its configuration, its tokenizer and a checkpoint.

const (
	nemoExtension = ".nemo"
	nemoWeights   = "model_weights"
)

func isNemo(name string, head []byte) bool {
	return strings.EqualFold(path.Ext(name), nemoExtension) && diagnose.IsTar(head)
}

func readNemo(file blob.Blob) (*tensor.Container, error) {
	members, err := readTar(file)
	if err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(slices.Sorted(maps.Keys(members)), func(name string) bool {
		return !strings.HasSuffix("/"+name, "/"+nemoWeights+".ckpt") &&
			!strings.HasSuffix("/"+name, "/"+nemoWeights+"/"+dcpIndexName)
	})
	switch {
	case len(found) == 0:
		return nil, errors.New("the archive has no " + nemoWeights + ".ckpt and no torch.distributed.checkpoint; " +
			"load it with NeMo and save its state_dict")
	case len(found) > 1 || strings.Contains(found[0], "p_rank_"):
		return nil, fmt.Errorf("%.100q is only a part of its weights, and the files do not say how to join the parts; "+
			"unpack the archive to open each", found[0])
	}
	in, err := members.Open(found[0])
	if err != nil {
		return nil, err
	}
	var c *tensor.Container
	if in.Name == dcpIndexName {
		c, err = readDCP(folder{named: in})
	} else {
		c, err = containerOf(options{}.read(in.Blob))
	}
	return c, inFile(found[0], err)
}
