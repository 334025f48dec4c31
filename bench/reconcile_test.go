package bench

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"tollgate/channels/statement"
	"tollgate/payments/match"
)

func TestEveryShapeHoldsJustWhatWasPlanted(t *testing.T) {
	for _, s := range shapes {
		side := func(isTheirs bool) match.Scan {
			path := filepath.Join(t.TempDir(), "side.csv")
			return func(each func(*statement.Row) error) error {
				if err := s.write(path, 2*plantEvery, isTheirs); err != nil {
					return err
				}
				file, err := os.Open(path)
				if err == nil {
					defer file.Close()
					_, err = statement.Read(file, statement.Mapping{}, each)
				}
				return err
			}
		}
		found, planted := map[string]int{}, map[string]int{}
		for _, class := range plantedClasses {
			planted[class] = 2
		}
		_, err := match.Join{}.Run(t.Context(), side(false), side(true), func(f match.Finding) error {
			found[f.Class.String()]++
			return nil
		})
		if err != nil || !maps.Equal(found, planted) {
			t.Errorf("%s: got %v, %v", s.name, found, err)
		}
	}
}
