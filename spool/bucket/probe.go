package bucket

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"spillway/internal/event"
	"spillway/internal/probe"
)

const (
	trialContent = "spillway doctor made this object, and it can be deleted\n"
	// tidyTimeout is for deleting that object, once the time for checks is up too.
	tidyTimeout = 3 * time.Second
)

// Probe implements probe.Prober, with one object beside the folders that nodes read.
func (s *Settings) Probe(ctx context.Context) []probe.Finding {
	store, err := Open(s)
	if err != nil {
		return []probe.Finding{refused("s3:PutObject", err)}
	}
	t := newTrial(store)
	// Nothing is written that could not be deleted again.
	if err := store.Delete(ctx, t.key); err != nil {
		return []probe.Finding{refused("s3:DeleteObject", err), probe.Skip("writing, reading, listing and conditional writes")}
	}
	return t.withObject(ctx, func() []probe.Finding {
		etag, findings := t.readAndList(ctx)
		if len(findings) > 0 {
			return append(findings, probe.Skip("conditional writes"))
		}
		return []probe.Finding{probe.OK("objects can be written, read and listed"), t.conditions(ctx, etag)}
	})
}

// ProbeArchive is Probe for an archive, which needs only to be written, and makes no conditional write.
func (s *Connection) ProbeArchive(ctx context.Context) []probe.Finding {
	store, err := s.Connect("")
	if err != nil {
		return []probe.Finding{refused("s3:PutObject", err)}
	}
	t := newTrial(store)
	if err := store.Delete(ctx, t.key); codeOf(err) == minio.AccessDenied {
		return []probe.Finding{probe.Skip("writing: the store answers, but without s3:DeleteObject, which an archive does not need, a trial object would stay")}
	} else if err != nil {
		return []probe.Finding{refused("s3:PutObject", err)}
	}
	return t.withObject(ctx, func() []probe.Finding {
		_, findings := t.readAndList(ctx)
		if len(findings) == 0 {
			return []probe.Finding{probe.OK("objects can be written, and read and listed for a replay")}
		}
		for i := range findings {
			findings[i].Result, findings[i].Detail = probe.Warned, "replay would fail: "+findings[i].Detail
		}
		return append(findings, probe.OK("objects can be written"))
	})
}

type trial struct {
	store Store
	key   string
}

func newTrial(store Store) trial { return trial{store, "doctor-" + event.NewID().String()} }

func (t trial) put(ctx context.Context, condition Condition) error {
	return twice(func() error {
		return t.store.Put(ctx, t.key, io.NewSectionReader(strings.NewReader(trialContent), 0, int64(len(trialContent))), condition)
	})
}

// twice repeats a call that failed. MinIO hangs up after it refuses a write, which can take the next call with it.
func twice(call func() error) error {
	if err := call(); err == nil || errors.Is(err, ErrConflict) {
		return err
	}
	return call()
}

// withObject runs checks while the object exists. It deletes after a failed write too, which may have taken effect.
func (t trial) withObject(ctx context.Context, checks func() []probe.Finding) (findings []probe.Finding) {
	if err := t.put(ctx, Condition{}); err != nil {
		findings = []probe.Finding{refused("s3:PutObject", err)}
	} else {
		findings = checks()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	if err := twice(func() error { return t.store.Delete(ctx, t.key) }); err != nil {
		findings = append(findings, probe.Fail("the trial object could not be deleted: "+err.Error(), "delete "+t.key+" below the prefix, if it is there"))
	}
	return findings
}

// readAndList returns only failures.
func (t trial) readAndList(ctx context.Context) (etag string, findings []probe.Finding) {
	const inconsistent = "use a store that shows an object as soon as it is written, with no cache before it"
	content, etag, err := t.store.Get(ctx, t.key)
	if err != nil {
		findings = append(findings, refused("s3:GetObject", err))
	} else if string(content) != trialContent {
		findings = append(findings, probe.Fail("an object came back with other content", inconsistent))
	}
	listed := false
	if err := t.store.List(ctx, t.key, "", func(Object) bool { listed = true; return false }); err != nil {
		findings = append(findings, refused("s3:ListBucket", err))
	} else if !listed {
		findings = append(findings, probe.Fail("a listing lacks an object that was just written", inconsistent))
	}
	return etag, findings
}

func (t trial) conditions(ctx context.Context, etag string) probe.Finding {
	const fix = "use a store, or a release of it, that honours If-None-Match and If-Match on PUT"
	for _, unmet := range []Condition{{Absent: true}, {ETag: strings.Repeat("0", 32)}} {
		if err := t.put(ctx, unmet); err == nil {
			return probe.Warn("the store ignores conditions on writes, so two nodes may adopt one backlog and send it twice", fix)
		} else if !errors.Is(err, ErrConflict) {
			return probe.Fail("a conditional write failed: "+err.Error(), fix)
		}
	}
	if err := t.put(ctx, Condition{ETag: etag}); err != nil {
		return probe.Fail("a write whose condition holds was refused: "+err.Error(), fix)
	}
	return probe.OK("conditional writes are honoured")
}

func codeOf(err error) string {
	reply, _ := errors.AsType[minio.ErrorResponse](err)
	return reply.Code
}

func refused(permission string, err error) probe.Finding {
	switch code := codeOf(err); {
	case code == minio.AccessDenied:
		return probe.Fail(err.Error(), "allow "+permission+" for these credentials, on this bucket and prefix")
	case code == minio.NoSuchBucket:
		return probe.Fail(err.Error(), "create the bucket, or correct url")
	case code == minio.InvalidAccessKeyID, code == minio.SignatureDoesNotMatch, strings.Contains(err.Error(), "no AWS credentials"):
		return probe.Fail(err.Error(), "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile or role")
	case code != "":
		return probe.Fail(err.Error(), "check region, path_style and encryption against the store")
	}
	return probe.Unreachable(err, "check endpoint and region, and any firewall or proxy between")
}
