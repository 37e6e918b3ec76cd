"""Every Python name that a released manual shows is still where it said."""

import pkgutil

import pytest

NAMES = {
    "analysis": """checks.check_observers comparison.compare curves.fit_curves exclusions.Criteria
        export.bids.export_bids export.tidy.export_csv fitting.fit gaze.quality.gaze_quality
        gaze.read.read_recording hierarchical.fit_hierarchical neural.crowding.critical_spacing
        neural.figures neural.frequency.frequency_map neural.textures.decoding
        neural.textures.modulation neural.tuning.Field neural.tuning.PUBLISHED
        pages.browse.write_browser pages.report.write_report physiology.fit_receptive_fields
        planning.plan similarity.rsa.rsa trials.read_trials""",
    "calibration": """color.ColorDisplay color_match.match_colors fit.fit_display fit.save_fit
        luminance.DisplayTable measure.Bench measure.measure measure.verify
        readings.read_readings""",
    "formats": """files.replacing gaze_samples.read_gaze_samples learned.read_learned
        pair_sets.write_ready pairs.Design pairs.Pair pairs.Picture profile.read_profile
        protocol.read_protocol session.read_session stimulus_set.StimulusSet tables.read_table
        tables.write_table""",
    "geometry": "Geometry",
    "rig": """devices.Tracker observers.Parametric observers.Perceiving run.open_tracker run.run
        simulate.simulate trial.step""",
    "stimuli": """build.build classic.anstis.anstis_chart classic.blur.foveate
        classic.camouflage.embed classic.crowding.letter_row classic.files.write_stimuli
        classic.julesz.julesz classic.logpolar.LogPolarField.grating classic.naturalistic.scramble
        classic.reading.page discrimination.models.load discrimination.models.train
        discrimination.predictions.parabola discrimination.predictions.predict
        discrimination.samples.read_samples discrimination.spca.SPCA framing.frame
        from_settings.ModelChoice image_files.read_image image_files.write_image
        invariance.features.Shown invariance.heads.Head invariance.study.learn_invariance
        makers.Maker models.EnergyModel models.extended.Extended models.module.ModuleModel
        models.networks.takes_srgb probes.bench.Bench probes.eigendistortions probes.files
        probes.geodesic probes.mad_competition symbols.fill.fill synthesis.synthesize
        synthesis.synthesize_texture windows.FoveatedWindows""",
    "workflows": "rank_models.Contest",
}


@pytest.mark.parametrize("package", NAMES)
def test_a_documented_name_is_where_it_was(package):
    for name in NAMES[package].split():
        assert pkgutil.resolve_name(f"metamerlab.{package}.{name}") is not None
