package source

import (
	"context"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

func TestTextAfterTheSampleIsChecked(t *testing.T) {
	for name, c := range map[string]struct {
		later []string
		valid bool
	}{
		"text":                     {[]string{"é", "", "b"}, true},
		"another encoding":         {[]string{"b", "\xe9"}, false},
		"a letter across two rows": {[]string{"\xc3", "\xa9"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			run := func(texts ...string) FeatureRun {
				return func(w *FeatureSink) error {
					for _, text := range texts {
						w.Row[0] = Datum{Kind: TextDatum, Bytes: []byte(text)}
						if err := w.Next(); err != nil {
							return err
						}
					}
					return nil
				}
			}
			layer := FeatureLayer{Attributes: []Attribute{{Name: "name", Types: LikeText}}, Sample: true}
			layer.Split = func(_ context.Context, send func(FeatureRun) error) error {
				if err := send(run("a")); err != nil {
					return err
				}
				return send(run(c.later...))
			}
			s, err := layer.Source(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			if err := s.ReadRows(t.Context(), func(arrow.RecordBatch) error { return nil }); (err == nil) != c.valid {
				t.Errorf("reading gave %v", err)
			}
		})
	}
}
