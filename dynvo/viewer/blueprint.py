"""How the viewer's window is laid out."""

import rerun as rr
import rerun.blueprint as rrb

OUTDOORS = 15.0  # metres of depth; beyond it the camera would soon leave a fixed view, so the view follows it


def blueprint(far: float) -> rrb.Blueprint:
    """The 3D view starts behind and above the camera, which sees about `far` metres."""
    outdoors = far > OUTDOORS
    eye, target = (
        ((-12, -2, 9), (12, 0, -1))
        if outdoors
        else ((-0.25 * far, -0.1 * far, 0.25 * far), (0.45 * far, 0, 0))
    )
    world = rrb.Spatial3DView(
        name="World",
        origin="chase" if outdoors else "/",
        contents="/world/**",
        eye_controls=rrb.EyeControls3D(position=eye, look_target=target, eye_up=(0, 0, 1)),
        line_grid=False,
        background=(24, 26, 32),
        defaults=[rr.Points3D.from_fields(radii=rr.Radius.ui_points(1.2), point_shading="flat")],
    )
    image = rrb.Spatial2DView(name="Image and motion", origin="image")
    depth = rrb.Spatial2DView(name="Depth", origin="depth")
    status = rrb.TextDocumentView(name="Status", origin="status")
    speed = rrb.TimeSeriesView(name="Speed (m/s)", origin="speed", plot_legend=rrb.Corner2D.LeftTop)
    tracking = rrb.Horizontal(
        rrb.Vertical(world, speed, row_shares=[3, 1]),
        rrb.Vertical(image, depth, status, row_shares=[5, 4, 1]),
        column_shares=[3, 2],
        name="Tracking",
    )
    flow = rrb.Grid(
        rrb.Spatial2DView(name="Image", origin="image", contents="/image/picture"),
        rrb.Spatial2DView(name="Rigid clusters", origin="flow/clusters"),
        rrb.Spatial2DView(
            name="SE(3) field: translation (x, y, z as red, green, blue)", origin="flow/translation"
        ),
        rrb.Spatial2DView(name="SE(3) field: rotation", origin="flow/rotation"),
        grid_columns=2,
        name="Scene flow",
    )
    return rrb.Blueprint(
        rrb.Tabs(tracking, flow, active_tab=0),
        rrb.BlueprintPanel(state="collapsed"),
        rrb.SelectionPanel(state="collapsed"),
        rrb.TimePanel(state="collapsed", timeline="time"),
    )
