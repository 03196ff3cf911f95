package esdest

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/forwarder"
	"spillway/forwarder/named"
)

func TestOnlyATargetThatTheEventNamedIsEverItsFault(t *testing.T) {
	missing, noPipeline := failed(404, "index_not_found_exception", ""), failed(400, "illegal_argument_exception", "pipeline with id [p] does not exist")
	const soon, never = 5 * time.Second, time.Hour
	for _, c := range []struct {
		target, item string
		want         time.Duration
	}{
		{`"_index":"logs-1999.12"`, missing, never},
		{`"_index":"logs-1999.12","pipeline":"p"`, missing, never},
		{`"_index":"typo"`, noPipeline, never},
		{`"_index":"typo"`, failed(403, "cluster_block_exception", ""), never},
		{`"_index":"typo"`, missing, soon},
		{`"_id":"\"_index\":\"","_index":"ty\"po"`, failed(403, "security_exception", ""), soon},
		{`"_index":"worked","pipeline":"p"`, noPipeline, soon},
		{`"_index":"worked","routing":"r"`, missing, never},
		{`"_index":"worked","pipeline":"q"`, noPipeline, never},
	} {
		synctest.Test(t, func(t *testing.T) {
			settings := settingsFor(t, "http://127.0.0.1", "index: logs-%Y.%m")
			s := &sender{settings: settings, targets: named.NewRecord(settings.IndexGrace)}
			line := func(target string) string { return `{"create":{` + target + "}}\n{}\n" }
			require.NoError(t, s.weigh(batchOf(line(`"_index":"worked"`), line(`"_index":"worked","pipeline":"q"`)), nil))
			batch, start := batchOf(line(c.target)), time.Now()
			for ; time.Since(start) < never; time.Sleep(soon) {
				outcome := s.weigh(batch, settings.readReply(strings.NewReader(`{"items":[{"create":`+c.item+`}]}`), batch))
				verdicts, _ := errors.AsType[forwarder.Verdicts](outcome)
				if _, condemned := errors.AsType[*forwarder.Refusal](verdicts[0]); condemned {
					break
				}
			}
			require.Equal(t, c.want, time.Since(start), c)
		})
	}
}
