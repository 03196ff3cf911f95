package doctor

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"spillway/forwarder/s3dest"
	"spillway/internal/broker"
	"spillway/internal/config"
	"spillway/internal/probe"
	"spillway/internal/testkit"
	"spillway/internal/testkit/natscluster"
	"spillway/internal/testkit/s3server"
	"spillway/spool/bucket"
)

func deny(matches func(*http.Request) bool) s3server.Fault {
	return func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if !matches(r) {
			pass.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(http.StatusForbidden)
		_, _ = io.WriteString(w, "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")
	}
}

func TestABucketIsTriedAndLeftEmpty(t *testing.T) {
	place := s3server.MinIO.Place(t)
	proxy := place.Proxy(t)
	proxy.Start()
	keys := place.Settings(proxy.URL)
	for _, c := range []struct {
		fault           s3server.Fault
		bucket, archive string
	}{
		{nil, "conditional writes are honoured 2 ok, 0 warnings, 0 failed", "1 ok, 0 warnings, 0 failed"},
		{deny(func(r *http.Request) bool { return r.Method == http.MethodPut }), "FAILED .* allow s3:PutObject", "FAILED .* allow s3:PutObject"},
		{deny(func(r *http.Request) bool { return r.URL.Query().Has("delete") }), "FAILED .* allow s3:DeleteObject", "not checked writing.* 0 failed"},
		{deny(func(r *http.Request) bool { return r.URL.Query().Has("list-type") }), "FAILED .* allow s3:ListBucket", "WARNING replay would fail.* 0 failed"},
		{func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
			if r.Header.Get("If-None-Match") == "" {
				pass.ServeHTTP(w, r)
			} else {
				w.Header().Set("X-Amz-Checksum-Crc32c", r.Header.Get("X-Amz-Checksum-Crc32c"))
			}
		}, "WARNING the store ignores conditions", "1 ok, 0 warnings, 0 failed"},
	} {
		proxy.Set(c.fault)
		require.Regexp(t, c.bucket, try[bucket.Settings](t, "%s", keys))
		require.Regexp(t, c.archive, try[s3dest.Settings](t, "%s", keys))
		require.Empty(t, place.Keys(t, ""))
	}

	require.Regexp(t, "FAILED .* create the bucket", try[bucket.Settings](t, "%s", strings.Replace(keys, s3server.Bucket, "absent", 1)))
	t.Setenv("AWS_SECRET_ACCESS_KEY", secret)
	require.Regexp(t, "FAILED .* check AWS_ACCESS_KEY_ID", try[bucket.Settings](t, "%s", keys))
	require.Regexp(t, "FAILED .* check AWS_ACCESS_KEY_ID", try[s3dest.Settings](t, "%s", keys))
}

func tryCluster(t *testing.T, document string) string {
	settings := testkit.Settings[broker.Settings](t, document)
	return examine(t, Check{"nats", func(ctx context.Context) []probe.Finding {
		return settings.Probe(ctx, []config.Name{"absent", "safe", "unsafe"})
	}})
}

func TestAClusterIsVettedAndLeftAsItWas(t *testing.T) {
	t.Parallel()
	cluster := natscluster.New(t, `accounts: {A: {jetstream: enabled, users: [{user: node, password: "`+secret+`"}, {user: test}]}}, no_auth_user: test`).StartAll()
	js := cluster.Client()
	for name, retention := range map[string]jetstream.RetentionPolicy{"safe": jetstream.WorkQueuePolicy, "unsafe": jetstream.LimitsPolicy} {
		_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{
			Name: "spillway-" + name, Subjects: []string{"spillway." + name}, Replicas: natscluster.Size, Retention: retention, Discard: jetstream.DiscardNew,
		})
		require.NoError(t, err)
	}
	report := tryCluster(t, "urls: "+cluster.URLs("node:"+secret+"@"))
	require.Equal(t, natscluster.Size, strings.Count(report, "lets this user in"))
	require.Regexp(t, "not checked stream spillway-absent: .* ok stream spillway-safe: .* FAILED stream spillway-unsafe: .* retention must be workqueue .* not checked sync_interval", report)
	_, err := js.Stream(t.Context(), "spillway-absent")
	require.ErrorIs(t, err, jetstream.ErrStreamNotFound)
	_, err = js.Consumer(t.Context(), "spillway-safe", "forwarder")
	require.ErrorIs(t, err, jetstream.ErrConsumerNotFound)

	_, err = js.CreateConsumer(t.Context(), "spillway-safe", jetstream.ConsumerConfig{Durable: "forwarder", MaxDeliver: 3})
	require.NoError(t, err)
	require.Contains(t, tryCluster(t, "urls: "+cluster.URLs("node:"+secret+"@")), "max_deliver must not be set")
	require.Regexp(t, "check the user and password.* 3 failed", tryCluster(t, "urls: "+cluster.URLs("node:"+secret+"x@")))
	cluster.KillAll()
	require.Regexp(t, "check nats.urls.* 3 failed", tryCluster(t, "urls: "+cluster.URLs("")))
}
