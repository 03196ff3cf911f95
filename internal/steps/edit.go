package steps

import (
	"cmp"

	"spillway/internal/fields"
)

// newSet sets all that it can, in order, and returns the first failure.
func (s *Step) newSet(string) action {
	var parts [][]byte
	return actionFunc(func(d *fields.Doc) (failure error) {
		for i := range s.Set {
			value, err := s.Set[i].Value.fill(d, &parts)
			if err == nil {
				err = d.Set(&s.Set[i].Key.Path, value)
			}
			failure = cmp.Or(failure, err)
		}
		return failure
	})
}

func (s *Step) rename(d *fields.Doc) (failure error) {
	for i := range s.Rename {
		failure = cmp.Or(failure, d.Rename(&s.Rename[i].Key.Path, &s.Rename[i].Value.Path))
	}
	return failure
}

func (s *Step) remove(d *fields.Doc) error {
	for i := range s.Remove {
		d.Remove(&s.Remove[i].Path)
	}
	return nil
}

func (s *Step) newKeep(string) action {
	paths := []fields.Path{errorsField}
	for _, own := range s.Keep {
		paths = append(paths, own.Path)
	}
	keeper := fields.NewKeeper(paths)
	return actionFunc(func(d *fields.Doc) error {
		d.KeepOnly(keeper)
		return nil
	})
}
