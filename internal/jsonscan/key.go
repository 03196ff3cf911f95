package jsonscan

// Key is Members a step at a time, for a caller that reads each value itself. From
// b[i], which is an object's start if first is set and else the end of a value, it
// returns the next key with its quotes, and where its value starts. At the end of the
// object it returns a nil key, and where the object ends.
func (s *Scanner) Key(b []byte, i int, first bool) (key []byte, next int, err error) {
	if first {
		if i, err = expect(b, i, '{'); err != nil {
			return nil, i, err
		}
	}
	if i, _ = skipSpace(b, i, false); i < len(b) && b[i] == '}' {
		return nil, i + 1, nil
	}
	if !first {
		if i, err = expect(b, i, ','); err != nil {
			return nil, i, err
		}
	}
	if i, _ = skipSpace(b, i, false); i >= len(b) || b[i] != '"' {
		return nil, i, faultAt(b, i)
	}
	if key, i, err = s.next(b, i); err != nil {
		return nil, i, err
	}
	if i, err = expect(b, i, ':'); err != nil {
		return nil, i, err
	}
	if i, _ = skipSpace(b, i, false); i >= len(b) {
		return nil, i, ErrIncomplete
	}
	return key, i, nil
}
