package admin

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/forwarder"
	"spillway/internal/testkit"
	"spillway/spool"
)

const (
	alertsFile    = "../../infra/prometheus/alerts.yml"
	alertsTest    = "../../infra/prometheus/alerts_test.yml"
	dashboardFile = "../../infra/grafana/dashboard.json"
)

func contentOf(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// everyMetric is the scrape of a node that has one of everything.
func everyMetric() string {
	node := fixed{Status{
		Sources: map[string]Source{"in": {Refusals: map[string]int64{"malformed": 0}}},
		Destinations: map[string]Destination{"out": {
			Outlook: Outlook{SecondsUntilFull: new(1.0)}, Cluster: &Cluster{}, Endpoints: []forwarder.EndpointStatus{{Name: "a"}},
		}},
		Orphans: map[string]spool.Backlog{"old": {}}, AWS: &AWS{}, Webhooks: map[string]Webhook{"ops": {}},
		Bucket: &spool.BucketStatus{Others: spool.Others{Waiting: map[string]spool.Backlog{"out": {}}}},
	}}
	reply := httptest.NewRecorder()
	metricsHandler(node).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return reply.Body.String()
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testkit.Program(t, "promtool"), args...)
	cmd.Stdin = strings.NewReader(input)
	said, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", said)
}

func TestEveryMetricOfTheAlertsAndTheDashboardExists(t *testing.T) {
	metrics := everyMetric()
	for _, file := range []string{alertsFile, dashboardFile} {
		names := regexp.MustCompile(`spillway_\w+`).FindAllString(contentOf(t, file), -1)
		require.NotEmpty(t, names)
		for _, name := range names {
			require.Regexp(t, `\n`+name+`[{ ]`, metrics, "in %s", file)
		}
	}
}

func TestTheMetricsFollowPrometheussConventions(t *testing.T) {
	promtool(t, everyMetric(), "check", "metrics")
}

func TestTheAlertsFireWhenTheyShould(t *testing.T) {
	promtool(t, "", "test", "rules", alertsTest)
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(contentOf(t, dashboardFile)), &dashboard))
	rules := bytes.NewBufferString("groups:\n- name: dashboard\n  rules:\n")
	variables := strings.NewReplacer("$__rate_interval", "1m", "$__range", "1h")
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			rules.WriteString("  - record: query\n    expr: '" + variables.Replace(target.Expr) + "'\n")
		}
	}
	path := filepath.Join(t.TempDir(), "rules.yml")
	require.NoError(t, os.WriteFile(path, rules.Bytes(), 0o600))
	promtool(t, "", "check", "rules", "--lint=none", path)
}

func TestEveryAlertIsTestedAndInTheRunbookAsIsEveryProblem(t *testing.T) {
	runbook, tests := contentOf(t, "../../docs/runbook.md"), contentOf(t, alertsTest)
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(contentOf(t, alertsFile), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		require.Contains(t, tests, "alertname: "+alert[1]+"\n")
		require.Contains(t, runbook, "`"+alert[1]+"`")
	}
	for _, kind := range ProblemKinds {
		require.Contains(t, runbook, "\n## "+string(kind)+"\n")
	}
}
