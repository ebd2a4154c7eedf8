package pytorch_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"errors"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/internal/modeltest"
)

func TestAQuantizedTensorIsStoredAsItsCall(t *testing.T) {
	c := modeltest.Open(t, "testdata/quantized.pt")
	for name, want := range map[string]string{"int8": "QINT8", "middle": "QUINT8", "int32": "QINT32"} {
		if got, _ := c.Tensor(name); got.DType != want {
			t.Errorf("%s is %s, want %s", name, got.DType, want)
		}
	}
	stored, err := c.Stored()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"int8.__args__.0", "rows.__args__.0", "rows.__args__.4.1", "rows.__args__.4.2"} {
		if _, ok := stored.Tensor(name); !ok {
			t.Errorf("%s is not among the stored tensors", name)
		}
	}
}

func TestAScaleIsPartOfTheLayout(t *testing.T) {
	file := modeltest.ReadFile(t, "testdata/quantized.pt")
	before, _ := read(t, file).Tensor("int8")
	after, _ := read(t, withText(t, file, "G\x3f\x97", "G\x3f\x98")).Tensor("int8")
	if before.Layout == after.Layout {
		t.Errorf("two scales have the one layout %q", before.Layout)
	}
}

func TestPackedCodesDoNotPassForAWeight(t *testing.T) {
	if _, ok := modeltest.Open(t, "testdata/packed.pt").Tensor("w"); ok {
		t.Error("quint4x2 was decoded as quint8")
	}
}

func TestExportsThatHoldCheckpoints(t *testing.T) {
	saved := string(zipped(dict(text("w"), sixBytes)))
	for want, members := range map[string][]string{
		"w": {
			"serialized_exported_program.json", "{}", "serialized_state_dict.pt", saved, "serialized_constants.pt", "",
		},
		"b.w": {"m/archive_format", "pt2", "m/data/weights/a.pt", saved, "m/data/weights/b.pt", saved},
		"p.w": {
			"m/archive_format", "pt2", "m/data/weights/weight_0", saved,
			"m/data/weights/m_weights_config.json", `{"config": {"p": {"path_name": "weight_0", "use_pickle": true}}}`,
		},
	} {
		c, err := modeltest.Read("m.pt2", modeltest.Zip(zip.Store, members...), nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, ok := c.Tensor(want); !ok {
			t.Errorf("there is no tensor %q", want)
		}
	}
}

func TestANemoArchiveOfPartsIsRefused(t *testing.T) {
	for member, want := range map[string]string{
		"./mp_rank_00/model_weights.ckpt": "only a part",
		"./model_weights/w/.zarray":       "no model_weights.ckpt",
	} {
		var file bytes.Buffer
		archive := tar.NewWriter(&file)
		if err := errors.Join(archive.WriteHeader(&tar.Header{Name: member}), archive.Close()); err != nil {
			t.Fatal(err)
		}
		wantRefusal(t, "m.nemo", file.Bytes(), want)
	}
}

func TestACutTarIsTruncated(t *testing.T) {
	for _, name := range []string{"early.pth", "plain.nemo"} {
		file := bytes.TrimRight(modeltest.ReadFile(t, "testdata/"+name), "\x00")
		if _, err := modeltest.Read(name, file[:len(file)-9], nil); !errors.Is(err, blob.ErrTruncated) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func fuzzMember(f *testing.F, name, member string) {
	fuzzIn(f, source.Memory{name: modeltest.ReadFile(f, "testdata/"+name)}, name, name, member)
}

func FuzzQuantized(f *testing.F) { fuzzMember(f, "quantized.pt", "/data.pkl") }

func FuzzExport(f *testing.F) { fuzzMember(f, "exported.pt2", "_weights_config.json") }

func FuzzEarlyTar(f *testing.F) { fuzzMember(f, "early.pth", "") }

func FuzzNemo(f *testing.F) { modeltest.Fuzz(f, "m.nemo", "testdata/*.nemo", nil) }
