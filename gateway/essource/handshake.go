package essource

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"spillway/gateway/httpin"
)

const (
	clusterUUID = "spillway00000000000000"
	license     = `{"uid":"` + clusterUUID + `","type":"basic","mode":"basic","status":"active"}`
	rootReply   = `{"name":"spillway","cluster_name":"spillway","cluster_uuid":"` + clusterUUID + `",` +
		`"version":{"number":"%s","build_flavor":"default","build_type":"tar","build_hash":"unknown","build_date":"2025-01-01T00:00:00Z",` +
		`"build_snapshot":false,"lucene_version":"9.0.0","minimum_wire_compatibility_version":"7.17.0","minimum_index_compatibility_version":"7.0.0"},` +
		`"tagline":"You Know, for Search"}`
)

// facts are the replies to GET that shippers read, by the start of the path.
var facts = []struct{ path, reply string }{
	{"_license/", `{"license":` + license + `}`},
	{"_xpack/license/", `{"license":` + license + `}`},
	{"_xpack/", `{"license":` + license + `,"features":{"ilm":{"available":true,"enabled":true},"data_streams":{"available":true,"enabled":true}}}`},
	{"_cluster/health/", `{"cluster_name":"spillway","status":"green","timed_out":false,"number_of_nodes":1,"number_of_data_nodes":1}`},
	// With no nodes to find, a client that sniffs cannot be led past a load balancer.
	{"_nodes/", `{"cluster_name":"spillway","nodes":{}}`},
}

// setupAPIs hold what shippers install before they send. Each is said to have it
// already, so that they go on to send.
var setupAPIs = []string{"_template", "_index_template", "_component_template", "_ilm", "_ingest", "_data_stream", "_alias", "_aliases"}

// handshake answers any request but _bulk. It never says that a document was stored.
func (c *cluster) handshake(r *httpin.Request, path []string) (httpin.Reply, error) {
	method := r.HTTP.Method
	reads := method == http.MethodGet || method == http.MethodHead
	if reads && len(path) == 0 {
		return httpin.JSON(http.StatusOK, fmt.Appendf(nil, rootReply, c.Version)), nil
	}
	joined := strings.Join(path, "/") + "/"
	for _, fact := range facts {
		if reads && strings.HasPrefix(joined, fact.path) {
			return httpin.JSON(http.StatusOK, []byte(fact.reply)), nil
		}
	}
	switch {
	case !isSetup(path):
	case reads:
		return httpin.JSON(http.StatusOK, []byte("{}")), nil
	case method == http.MethodPut, method == http.MethodPost && strings.HasSuffix(path[0], "_template"):
		c.setupNote.Do(func() {
			c.intake.Log.Warn("a sender's template, policy, pipeline or index was not installed; install it in the destination's cluster",
				"sender", r.HTTP.RemoteAddr, "path", fmt.Sprintf("%.200s", r.HTTP.URL.EscapedPath()))
		})
		body, err := r.Body()
		if err == nil {
			err = httpin.Drain(body)
		}
		return httpin.JSON(http.StatusOK, []byte(`{"acknowledged":true}`)), err
	}
	return httpin.Reply{}, httpin.Refuse(http.StatusBadRequest, "spillway has no such API; "+usage)
}

// isSetup is also true of an index and its aliases.
func isSetup(path []string) bool {
	switch {
	case len(path) == 0:
		return false
	case strings.HasPrefix(path[0], "_"):
		return slices.Contains(setupAPIs, path[0])
	}
	return len(path) == 1 || path[1] == "_alias" || path[1] == "_aliases"
}
