"""What can be told of the dashboard with no Grafana. test_scraping.py runs its queries."""

from itertools import product

from tests.deploy.queries import DASHBOARD, PANELS, of_dashboard


def test_the_panels_have_ids_of_their_own_and_tile_the_page():
    panels = DASHBOARD["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    cells = sorted(
        cell
        for at in (panel["gridPos"] for panel in panels)
        for cell in product(range(at["y"], at["y"] + at["h"]), range(at["x"], at["x"] + at["w"]))
    )
    assert cells == list(product(range(cells[-1][0] + 1), range(24)))


def test_every_panel_shows_the_chosen_installation_from_the_chosen_data_source():
    assert {panel["datasource"]["uid"] for panel in PANELS} == {"${datasource}"}
    for query in of_dashboard("JOB", "NAMESPACE"):
        assert query.selectors, query
        for _, matchers in query.selectors:
            assert matchers.startswith('{job="JOB", namespace=~"NAMESPACE"'), query
