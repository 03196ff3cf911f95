package admin

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/forwarder"
)

type fixed struct{ status Status }

func (fixed) History(int64) History { return History{} }
func (fixed) Ready() error          { return nil }
func (f fixed) Status() Status      { return f.status }

func TestEndpointsOfAnyNameAreInTheMetrics(t *testing.T) {
	node := fixed{Status{Destinations: map[string]Destination{"out": {Endpoints: []forwarder.EndpointStatus{
		{Name: "twin", State: forwarder.Active, Healthy: true, Weight: 1, Share: 0.5, LatencySeconds: 0.25},
		{Name: "twin", State: forwarder.Slow, Weight: 1, Share: 0.25, LatencySeconds: 2},
		{Name: "odd\"\xff", State: forwarder.Active, Healthy: true, Weight: 1, DueShare: 0.5},
	}}}}}
	reply := httptest.NewRecorder()
	metricsHandler(node).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range []string{
		`endpoints{destination="out",state="active"} 2`,
		`endpoints{destination="out",state="failing"} 0`,
		`healthy_endpoints{destination="out"} 2`,
		`endpoint_healthy{destination="out",endpoint="twin"} 0`,
		`endpoint_share_ratio{destination="out",endpoint="twin"} 0.75`,
		`endpoint_latency_seconds{destination="out",endpoint="twin"} 2`,
		`endpoint_due_share_ratio{destination="out",endpoint="odd\"` + "\uFFFD" + `"} 0.5`,
	} {
		require.Contains(t, reply.Body.String(), "\nspillway_"+line+"\n")
	}
}
