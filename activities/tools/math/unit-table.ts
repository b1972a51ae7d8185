/**
 * Each unit's exact size in its category's base unit, as a decimal or a quotient of two, and its
 * spellings. Plurals, `metre`, `per`, `square` and `cubic` are handled where names are read.
 */
export const UNIT_TABLE: Record<string, [size: string, spellings: string][]> = {
  length: [
    ['1', 'm meter'],
    ['1000', 'km kilometer'],
    ['0.1', 'dm decimeter'],
    ['0.01', 'cm centimeter'],
    ['0.001', 'mm millimeter'],
    ['1e-6', 'um μm micrometer micron'],
    ['1e-9', 'nm nanometer'],
    ['0.0254', 'in inch "'],
    ['0.3048', "ft foot feet '"],
    ['0.9144', 'yd yard'],
    ['1609.344', 'mi mile'],
    ['1852', 'nmi NM nauticalmile'],
    ['149597870700', 'au astronomicalunit'],
    ['9460730472580800', 'ly lightyear'],
  ],
  mass: [
    ['1', 'kg kilogram kilo'],
    ['0.001', 'g gram'],
    ['1e-6', 'mg milligram'],
    ['1e-9', 'ug μg mcg microgram'],
    ['1000', 't Mg tonne metricton'],
    ['0.028349523125', 'oz ounce'],
    ['0.45359237', 'lb pound'],
    ['6.35029318', 'st stone'],
    ['907.18474', 'shortton uston'],
    ['1016.0469088', 'longton'],
  ],
  volume: [
    ['0.001', 'l liter'],
    ['1e-4', 'dl deciliter'],
    ['1e-5', 'cl centiliter'],
    ['1e-6', 'ml milliliter cc'],
    ['0.003785411784', 'gal gallon'],
    ['0.003785411784/4', 'qt quart'],
    ['0.003785411784/8', 'pt pint'],
    ['0.003785411784/16', 'cup'],
    ['0.003785411784/128', 'floz fluidounce fluidoz'],
    ['0.003785411784/256', 'tbsp tablespoon'],
    ['0.003785411784/768', 'tsp teaspoon'],
  ],
  time: [
    ['1', 's sec second'],
    ['0.001', 'ms millisecond'],
    ['1e-6', 'us μs microsecond'],
    ['1e-9', 'ns nanosecond'],
    ['60', 'min minute'],
    ['3600', 'h hr hour'],
    ['86400', 'd day'],
    ['604800', 'wk week'],
    ['31557600/12', 'mo month'],
    ['31557600', 'yr y year'],
    ['315576000', 'decade'],
    ['3155760000', 'century centuries'],
  ],
  speed: [
    ['1', 'm/s mps'],
    ['1000/3600', 'km/h kph kmh kmph'],
    ['1609.344/3600', 'mph'],
    ['0.3048', 'ft/s fps'],
    ['1852/3600', 'knot kn kt'],
  ],
  area: [
    ['1', 'm2'],
    ['0.09290304', 'ft2'],
    ['10000', 'ha hectare'],
    ['4046.8564224', 'acre ac'],
  ],
  data: [
    ['1', 'bit b'],
    ['8', 'B byte'],
    ...['kilo kibi', 'mega mebi', 'giga gibi', 'tera tebi', 'peta pebi'].flatMap(dataUnits),
  ],
  temperature: [
    ['1', 'c celsius centigrade'],
    ['5/9', 'f fahrenheit'],
    ['1', 'k kelvin'],
  ],
};

/** How far each scale's zero lies above absolute zero, in its own degrees. */
export const TEMPERATURE_OFFSETS: Record<string, string> = { c: '273.15', f: '459.67' };

function dataUnits(prefixes: string, index: number): [string, string][] {
  const [decimal = '', binary = ''] = prefixes.split(' ');
  const letter = decimal.charAt(0).toUpperCase();
  const [thousands, kibis] = [1000n ** BigInt(index + 1), 1024n ** BigInt(index + 1)];
  return [
    [`${thousands * 8n}`, `${letter}B ${decimal}byte`],
    [`${thousands}`, `${letter}b ${letter}bit ${decimal}bit`],
    [`${kibis * 8n}`, `${letter}iB ${binary}byte`],
    [`${kibis}`, `${letter}ib ${letter}ibit ${binary}bit`],
  ];
}
